"""The graph attention network and the slides' perceptron: their layers, training and use."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from assessment.forecast.model_file import Arrays
from assessment.forecast.wait.features import View, squashed
from assessment.forecast.wait.learning import Examples, Lesson, in_batches
from assessment.forecast.wait.replay import States
from assessment.forecast.wait.scores import CLASSES
from specs.arrays import Floats, Ints

_NODE_SIZE, _TARGET_SIZE, _HEADS, _LAYERS = 32, 128, 4, 2
_PERCEPTRON_SIZES = (256, 128, 128)
_DROPOUT, _INPUT_DROPOUT = 0.2, 0.1
_MOST_DEVIATIONS = 6
_BATCH = 256
_LEAST_BATCHES, _MOST_BATCHES = 10, 250  # an epoch, so that a long log takes no longer
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.1
_MOST_VALIDATED = _STANDARDIZED_ON = 8000


class Standardize(nn.Module):
    """Z-scores, clipped because a later year's values may lie far outside those of training."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def fit(self, rows: Tensor) -> None:
        deviation = rows.std(dim=0)
        self.mean[:] = rows.mean(dim=0)
        # What never varied has no learned weight, and so must stay without effect.
        self.deviation[:] = torch.where(deviation > 1e-6, deviation, torch.inf)

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) / self.deviation).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


class AttentionLayer(nn.Module):
    """Passes messages both ways along the edges of a star, whose centre is the target."""

    def __init__(self, other_size: int) -> None:
        super().__init__()
        self.from_other = nn.Linear(other_size, _NODE_SIZE, bias=False)
        self.from_target = nn.Linear(_TARGET_SIZE, _NODE_SIZE)
        self.scores = nn.Linear(_NODE_SIZE, _HEADS, bias=False)
        self.to_target = nn.Linear(_HEADS * _NODE_SIZE, _TARGET_SIZE)

    def forward(self, target: Tensor, others: Tensor, absent: Tensor) -> tuple[Tensor, ...]:
        """The new target and others, and the attention: [batch, heads, others]."""
        edges = nn.functional.leaky_relu(
            self.from_other(others) + self.from_target(target)[:, None], 0.2
        )
        scores = self.scores(edges).transpose(1, 2).masked_fill(absent[:, None], -torch.inf)
        # The target's edge to itself scores 0, which also serves an empty scheduler.
        attention = nn.functional.pad(scores, (0, 1)).softmax(dim=2)[:, :, :-1]
        return target + self.to_target((attention @ edges).flatten(1)), edges, attention


class Perceptron(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.standardize = Standardize(size)
        self.classifier = _classifier(size, *_PERCEPTRON_SIZES)

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.standardize(rows))
        return logits


class GraphNetwork(nn.Module):
    """Takes targets [batch, size], and others [batch, others, other_size] that start with 0 or 1.

    A 0 is padding.
    """

    def __init__(self, size: int, other_size: int) -> None:
        super().__init__()
        self.standardize = Standardize(size)
        self.embedding = nn.Sequential(
            nn.Dropout(_INPUT_DROPOUT), nn.Linear(size, _TARGET_SIZE), nn.ReLU()
        )
        sizes = [other_size, *[_NODE_SIZE] * (_LAYERS - 1)]
        self.layers = nn.ModuleList(map(AttentionLayer, sizes))
        self.classifier = _classifier(_TARGET_SIZE, _TARGET_SIZE)

    def forward(self, targets: Tensor, others: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.attend(targets, others)[0])
        return logits

    def attend(self, targets: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """What the targets have gathered, and each other job's mean share of the attention."""
        target, absent = self.embedding(self.standardize(targets)), others[:, :, 0] == 0
        shares = []
        for layer in self.layers:
            target, others, attention = layer(target, others, absent)
            shares.append(attention.detach())
        return target, torch.cat(shares, dim=1).mean(dim=1)


def _classifier(*sizes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for size, hidden in pairwise(sizes):
        layers += [nn.Linear(size, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(_DROPOUT)]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], CLASSES))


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
