"""Training a network of waits, and asking it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from assessment.forecast.model_file import Arrays
from assessment.forecast.wait.features import View, squashed
from assessment.forecast.wait.learning import Lesson, in_batches
from assessment.forecast.wait.networks import GraphNetwork, Perceptron
from assessment.forecast.wait.replay import States
from assessment.forecast.wait.weights import Examples
from specs.arrays import Floats, Ints

_BATCH = 256
_LEAST_BATCHES, _MOST_BATCHES = 10, 250  # an epoch, so that a long log takes no longer
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.1
_MOST_VALIDATED = _STANDARDIZED_ON = 8000


class Network:
    """With one view it is a perceptron. A second view gives the other jobs of a graph."""

    def __init__(self, views: Sequence[View], sample: States) -> None:
        self._views, self.stopped_at = views, 0
        sizes = [view(sample, np.arange(1)).shape[-1] for view in views]
        self.module = (GraphNetwork(*sizes) if len(sizes) > 1 else Perceptron(*sizes)).eval()

    def inputs(self, states: States, rows: Ints) -> list[Tensor]:
        own, *others = (view(states, rows) for view in self._views)
        device = self.module.standardize.mean.device
        return [torch.as_tensor(array, device=device) for array in (squashed(own), *others)]

    @torch.no_grad()
    def odds(self, states: States, rows: Ints) -> Floats:
        def of_batch(batch: Ints) -> Floats:
            logits = self.module(*self.inputs(states, batch))
            return np.asarray(logits.double().softmax(dim=1).cpu().numpy())

        return in_batches(of_batch, rows)

    @torch.no_grad()
    def attention(self, states: States, rows: Ints) -> Floats:
        """[rows, NEIGHBOURS]. What is left of 1 went to the target itself."""
        assert isinstance(self.module, GraphNetwork)
        return np.asarray(self.module.attend(*self.inputs(states, rows))[1].double().numpy())

    def arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.module.state_dict().items()}

    @classmethod
    def restore(cls, views: Sequence[View], sample: States, arrays: Arrays) -> Self:
        network = cls(views, sample)
        network.module.load_state_dict({name: torch.tensor(a) for name, a in arrays.items()})
        return network


def descend(views: Sequence[View], lesson: Lesson) -> Network:
    """AdamW on the cross-entropy, with jobs drawn by their weights. Keeps the best epoch."""
    rng, states, examples = np.random.default_rng(lesson.seed), lesson.states, lesson.training
    torch.manual_seed(lesson.seed)
    network = Network(views, states)
    module = network.module.to("cuda" if torch.cuda.is_available() else "cpu")
    batches = int(np.clip(len(examples.rows) // _BATCH, _LEAST_BATCHES, _MOST_BATCHES))
    chances = examples.weights / examples.weights.sum()
    drawn = rng.choice(len(chances), (lesson.epochs, batches, _BATCH), p=chances)
    module.standardize.fit(network.inputs(states, examples.rows[drawn.flat[:_STANDARDIZED_ON]])[0])
    optimizer = torch.optim.AdamW(module.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, total_steps=lesson.epochs * batches, pct_start=0.15
    )
    validation = lesson.validation.thinned(_MOST_VALIDATED, rng)
    least, best = np.inf, deepcopy(module.state_dict())
    for epoch, of_epoch in enumerate(drawn[: lesson.stop_at], start=1):
        module.train()
        for batch in of_epoch:
            optimizer.zero_grad()
            logits = module(*network.inputs(states, examples.rows[batch]))
            classes = torch.as_tensor(examples.classes[batch], device=logits.device)
            torch.autograd.backward(cross_entropy(logits, classes))
            optimizer.step()
            schedule.step()
        module.eval()
        if (loss := 0 if lesson.stop_at else _loss(network, states, validation)) <= least:
            least, best, network.stopped_at = loss, deepcopy(module.state_dict()), epoch
        lesson.on_progress(epoch / (lesson.stop_at or lesson.epochs))
    module.load_state_dict(best)
    module.cpu()
    return network


def _loss(network: Network, states: States, examples: Examples) -> float:
    odds = network.odds(states, examples.rows)[np.arange(len(examples.rows)), examples.classes]
    return float(np.average(-np.log(odds + 1e-12), weights=examples.weights))
