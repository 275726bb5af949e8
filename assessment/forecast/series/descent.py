"""Training a network: Adam on the squared error, stopped early."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from assessment.forecast.series.baselines import Samples
from assessment.forecast.series.networks import Corrector
from assessment.forecast.series.task import Task

_BATCH, _VALIDATION_BATCH = 64, 512
_BATCHES_AN_EPOCH = 100  # so that a long table takes no longer than a short one
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_AVERAGING = 0.99
_PATIENCE = 8
_TINY = 1e-9


class Descent:
    """One network's training. The samples' labels are what ridge left unexplained."""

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
        self, validation: Samples, epochs: int, on_epoch: Callable[[int, float], None]
    ) -> tuple[Corrector, int]:
        """The network at its best epoch, and that epoch: 0 if none improved on ridge.

        `on_epoch` gets the epoch, and the least validation error so far as a share of ridge's.
        """
        tensors = self._tensors(validation)
        best, best_epoch = self.result(), 0
        least = ridge_loss = max(self._loss(*tensors), _TINY)
        for epoch in range(1, epochs + 1):
            self.run_epoch()
            if (loss := self._loss(*tensors)) < least:
                least, best, best_epoch = loss, self.result(), epoch
            on_epoch(epoch, (least / ridge_loss) ** 0.5)
            if epoch - best_epoch >= _PATIENCE:
                break
        return best, best_epoch

    def run_epoch(self) -> None:
        for batch in torch.split(torch.randperm(len(self._windows)), _BATCH)[:_BATCHES_AN_EPOCH]:
            self._optimizer.zero_grad()
            loss = mse_loss(self._network(self._windows[batch]), self._residuals[batch])
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
            self._optimizer.step()
            self._averaged.update_parameters(self._network)

    def result(self) -> Corrector:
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
