"""The LSTM and the Transformer, which learn what ridge regression leaves unexplained."""

from collections.abc import Callable
from copy import deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from assessment.forecast.model_file import Arrays
from assessment.forecast.series.baselines import Samples
from assessment.forecast.series.task import Task
from specs.arrays import Floats

_LSTM_UNITS = 48
_EMBEDDING, _HEADS, _FEED_FORWARD = 32, 4, 64
_DROPOUT = 0.05
_BATCH, _VALIDATION_BATCH = 64, 512
_BATCHES_AN_EPOCH = 100  # so that a long table takes no longer than a short one
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_AVERAGING = 0.99
_PATIENCE = 8
_TINY = 1e-9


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


class Descent:
    """One network's training, by Adam. The samples' labels are what ridge left unexplained."""

    def __init__(self, name: str, task: Task, samples: Samples, seed: int) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._sizes = np.maximum(samples.labels.std(axis=0), _TINY)
        self._windows, self._residuals = self._tensors(samples)
        torch.manual_seed(seed)
        network = Corrector(name, task)
        network.residual_sizes[:] = torch.as_tensor(self._sizes)
        if task.window > 1:
            changes = np.std(samples.windows[:, -1] - samples.windows[:, -2], axis=0)
            network.change_sizes[:] = torch.as_tensor(np.where(changes > _TINY, changes, 1))
        self._network = network.to(self._device)
        self._optimizer = torch.optim.AdamW(
            network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        # A running mean of the weights is steadier than they are, and so is its validation error.
        averaging = get_ema_multi_avg_fn(_AVERAGING)  # type: ignore[no-untyped-call]
        self._averaged = AveragedModel(network, multi_avg_fn=averaging).eval()

    def stopped_early(
        self, validation: Samples, epochs: int, on_epoch: Callable[[float], None]
    ) -> tuple[Corrector, int]:
        """The network at its best epoch, and that epoch: 0 if none improved on ridge."""
        tensors = self._tensors(validation)
        best, best_epoch = self._result(), 0
        least = self._loss(*tensors)
        for epoch in range(1, epochs + 1):
            self._run_epoch()
            if (loss := self._loss(*tensors)) < least:
                least, best, best_epoch = loss, self._result(), epoch
            on_epoch(epoch / epochs)
            if epoch - best_epoch >= _PATIENCE:
                break
        return best, best_epoch

    def after(self, epochs: int) -> Corrector:
        for _ in range(epochs):
            self._run_epoch()
        return self._result()

    def _run_epoch(self) -> None:
        for batch in torch.split(torch.randperm(len(self._windows)), _BATCH)[:_BATCHES_AN_EPOCH]:
            self._optimizer.zero_grad()
            loss = mse_loss(self._network(self._windows[batch]), self._residuals[batch])
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
            self._optimizer.step()
            self._averaged.update_parameters(self._network)

    def _result(self) -> Corrector:
        network = deepcopy(self._averaged.module)
        assert isinstance(network, Corrector)
        return network.cpu()

    def _loss(self, windows: Tensor, residuals: Tensor) -> float:
        with torch.no_grad():
            outputs = [self._averaged(batch) for batch in torch.split(windows, _VALIDATION_BATCH)]
        return float(mse_loss(torch.cat(outputs), residuals))

    def _tensors(self, samples: Samples) -> list[Tensor]:
        arrays = (samples.windows, samples.labels / self._sizes)
        return [torch.as_tensor(a, dtype=torch.float32, device=self._device) for a in arrays]
