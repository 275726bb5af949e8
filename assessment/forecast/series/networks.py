"""The LSTM and the Transformer. Each learns what ridge regression leaves unexplained."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from assessment.forecast.model_file import Arrays
from assessment.forecast.series.task import Task
from specs.arrays import Floats

_LSTM_UNITS = 48
_EMBEDDING, _HEADS, _FEED_FORWARD = 32, 4, 64
_DROPOUT = 0.05


class Lstm(nn.Module):
    """One layer, summed up by its last hidden state."""

    size = _LSTM_UNITS

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.layer = nn.LSTM(channels, self.size, batch_first=True)

    def forward(self, rows: Tensor) -> Tensor:
        states: Tensor = self.layer(rows)[0]
        return states[:, -1]


class Transformer(nn.Module):
    """The encoder reads the window. The decoder, given the newest row, attends to what it read."""

    size = _EMBEDDING

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(channels, self.size)
        self.positions = nn.Parameter(0.5 * torch.randn(window, self.size))
        # Dropout inside these layers would double the time on a CPU.
        shape = (self.size, _HEADS, _FEED_FORWARD)
        self.encoder = nn.TransformerEncoderLayer(*shape, dropout=0, batch_first=True)
        self.decoder = nn.TransformerDecoderLayer(*shape, dropout=0, batch_first=True)

    def forward(self, rows: Tensor) -> Tensor:
        embedded = self.embedding(rows) + self.positions
        decoded: Tensor = self.decoder(embedded[:, -1:], self.encoder(embedded))
        return decoded[:, 0]


_BODIES: dict[str, type[Lstm | Transformer]] = {"lstm": Lstm, "transformer": Transformer}


class Corrector(nn.Module):
    """From scaled windows [batch, window, columns] to residuals [batch, steps]."""

    change_sizes: Tensor  # for each column, the usual change from one row to the next
    residual_sizes: Tensor  # for each step, what an output of 1 is in the target's unit

    def __init__(self, name: str, task: Task) -> None:
        super().__init__()
        body = _BODIES[name]
        self.sees_levels = task.estimate
        self.body = body(task.width * (1 + self.sees_levels), task.window)
        self.dropout = nn.Dropout(_DROPOUT)
        self.head = nn.Linear(body.size, task.steps)
        # So that training starts from ridge itself.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("change_sizes", torch.ones(task.width))
        self.register_buffer("residual_sizes", torch.ones(task.steps))

    def forward(self, windows: Tensor) -> Tensor:
        rows = (windows - windows[:, -1:]) / self.change_sizes
        # Given the levels, a prediction learns by heart what happened last time at each of them.
        if self.sees_levels:
            rows = torch.cat([windows, rows], dim=2)
        tamed = torch.asinh(rows)  # counters have spikes
        residuals: Tensor = self.head(self.dropout(self.body(tamed)))
        return residuals

    def corrections(self, windows: Floats) -> Floats:
        with torch.no_grad():
            residuals = self(torch.as_tensor(windows, dtype=torch.float32)) * self.residual_sizes
        return np.asarray(residuals.numpy(), dtype=np.float64)

    def arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    @classmethod
    def restore(cls, name: str, task: Task, arrays: Arrays) -> Self:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError(f"its {name} has weights that are not numbers")
        corrector = cls(name, task)
        corrector.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
        return corrector.eval()
