"""The graph attention network, and the slides' perceptron to compare it with."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from assessment.forecast.wait.classes import CLASSES

_NODE_SIZE, _TARGET_SIZE, _HEADS, _LAYERS = 32, 128, 4, 2
_PERCEPTRON_SIZES = (256, 128, 128)
_DROPOUT, _INPUT_DROPOUT = 0.2, 0.1
_MOST_DEVIATIONS = 6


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
