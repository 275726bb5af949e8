"""Fitting each method, and choosing among them on validation rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from assessment.forecast.extra import require
from assessment.forecast.model_file import Card
from assessment.forecast.series import baselines
from assessment.forecast.series.baselines import Linear, Samples
from assessment.forecast.series.intervals import starting_margins
from assessment.forecast.series.model import BASELINES, NETWORKS, Predictor, WindowModel
from assessment.forecast.series.scores import Score
from assessment.forecast.series.task import Series, Task
from assessment.forecast.series.windows import (
    TEST_SHARE,
    Scaler,
    Split,
    labelled_ends,
    labels_at,
    thinned,
    windows_at,
)
from assessment.telemetry.units import units_of
from specs import InputError, Table
from specs.arrays import Ints
from specs.errors import suggest

if TYPE_CHECKING:
    from assessment.forecast.series.networks import Corrector

METHODS = (*BASELINES, *NETWORKS)
EPOCHS = 60
_FEWEST_WINDOWS = 10
_MOST_CELLS = 20_000_000
_MOST_VALIDATED = 5000

# The network, the epoch, and its validation error as a share of ridge's.
Progress = Callable[[str, int, float], None]


@dataclass(frozen=True)
class Trained:
    model: WindowModel  # the one asked for, or else the best on the validation rows
    models: dict[str, WindowModel]  # all that were fitted, by method
    series: Series
    split: Split

    def copies_of_target(self) -> list[str]:
        """An estimate's inputs that give the target away, as energy per step gives power."""
        task, rows = self.model.task, slice(self.split.test)
        copies = []
        for name, values in zip(task.features, self.series.inputs[rows].T, strict=False):
            is_known = (values != 0) & ~np.isnan(values + self.series.target[rows])
            ratios = self.series.target[rows][is_known] / values[is_known]
            if task.estimate and len(ratios) > 1 and ratios.std() < 1e-3 * abs(ratios.mean()):
                copies.append(name)
        return copies


def train(
    table: Table,
    *,
    kind: str,
    target: str,
    time: str | None = None,
    features: Sequence[str] = (),
    steps: int = 4,
    estimate: bool = False,
    method: str | None = None,
    seed: int = 1,
    window: int = 16,
    daily: bool = False,
    where: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
    test_share: float = TEST_SHARE,
    epochs: int = EPOCHS,
    progress: Progress = lambda network, epoch, error: None,
) -> Trained:
    """Fits the baselines, and the networks that `method` needs: by default, both.

    The last `test_share` of the entries is left alone. `unit` is the target's.
    """
    if kind not in ("power", "cpu"):
        raise InputError(f"a time series is of the kind power or cpu, not '{kind}'")
    if method is not None and method not in METHODS:
        raise InputError(f"there is no method '{method}'{suggest(method, METHODS)}")
    if estimate and method == "persistence":
        raise InputError("persistence needs the target's last reading, which an estimate lacks")
    networks = NETWORKS.get(method or "ensemble", [])
    if networks:
        try:
            require("torch")
        except InputError as error:
            raise InputError(f"{error}; or give --method ridge, which does without") from None
    target = table.find(target) or target
    named = dict.fromkeys(table.find(name) or name for name in features)
    others = [name for name in named if estimate or name != target]
    task = Task(
        target, others, 1 if estimate else steps, estimate, window, daily, {**(where or {})}
    )
    table.text(target)  # an estimate may lack its target in use, but not in training
    series = task.read(table, time, time_unit, None)
    fit = _Fit(kind, task, series, test_share, unit)
    models = fit.baselines() | fit.networks(networks, epochs, seed, progress)
    # Of equals, the simplest comes first.
    best = min(models, key=lambda name: models[name].card.validation["rmse"])
    return Trained(models[method or best], models, series, fit.split)


def baselines_for(model: WindowModel, table: Table, test_share: float = TEST_SHARE) -> Trained:
    """A saved model, beside baselines that are fitted to this table for the same task."""
    table.text(model.task.target)
    series = model.read(table)
    fit = _Fit(model.card.kind, model.task, series, test_share, None)
    return Trained(model, fit.baselines() | {model.card.method: model}, series, fit.split)


class _Fit:
    """What all methods share: the split, the scaler and the windows."""

    def __init__(
        self, kind: str, task: Task, series: Series, test_share: float, unit: str | None
    ) -> None:
        self.kind, self.task, self.series, self.unit = kind, task, series, unit
        self.split = split = Split.of(len(series.target), test_share)
        fitted = self._ends(0, split.validation, "fit")
        self.validated = thinned(self._ends(*split, "validate"), _MOST_VALIDATED)
        if np.nanmin(known := series.target[: split.validation]) == np.nanmax(known):
            raise InputError(f"'{task.target}' never changes in the rows to fit: nothing to learn")
        self.scaler = Scaler.fit(series.inputs[: split.validation])
        self.floor = 0.0 if np.nanmin(series.target[: split.test]) >= 0 else -np.inf
        self.fitted, self.validation = self._samples(fitted), self._samples(self.validated)
        self.everything = self._samples(self._ends(0, split.test, "fit"))
        self.start = baselines.persistence(task, self.scaler)
        self.penalty = baselines.best_penalty(self.fitted, self.validation, self.start)

    def baselines(self) -> dict[str, WindowModel]:
        fits: dict[str, Callable[[Samples], Linear]] = {
            "persistence": lambda samples: self.start,
            "linear": partial(baselines.least_squares, start=self.start),
            "ridge": self._ridge,
        }
        if self.task.estimate:
            del fits["persistence"]
        return {
            method: self._model(
                method, self._predictor(fit(self.fitted)), self._predictor(fit(self.everything))
            )
            for method, fit in fits.items()
        }

    def networks(
        self, names: list[str], epochs: int, seed: int, progress: Progress
    ) -> dict[str, WindowModel]:
        if not names:
            return {}
        from assessment.forecast.series.descent import Descent

        ridge, final_ridge = self._ridge(self.fitted), self._ridge(self.everything)
        trial, final = {}, {}
        for name in names:
            descent = Descent(name, self.task, ridge.unexplained(self.fitted), seed)
            trial[name], best_epoch = descent.stopped_early(
                ridge.unexplained(self.validation), epochs, partial(progress, name)
            )
            descent = Descent(name, self.task, final_ridge.unexplained(self.everything), seed)
            for _ in range(best_epoch):
                descent.run_epoch()
            final[name] = descent.result()
        return {
            method: self._model(
                method,
                self._predictor(ridge, {name: trial[name] for name in parts}),
                self._predictor(final_ridge, {name: final[name] for name in parts}),
            )
            for method, parts in NETWORKS.items()
            if set(parts) <= set(names)
        }

    def _ridge(self, samples: Samples) -> Linear:
        return baselines.ridge(samples, self.start, self.penalty)

    def _predictor(
        self, linear: Linear, correctors: Mapping[str, "Corrector"] | None = None
    ) -> Predictor:
        return Predictor(self.scaler, linear, correctors or {}, self.floor)

    def _ends(self, start: int, stop: int, purpose: str) -> Ints:
        task, telemetry = self.task, self.series.telemetry
        ends = labelled_ends(self.series, task, start, stop)
        if len(ends) < _FEWEST_WINDOWS:
            for name in (task.target, *task.features):
                is_missing = np.isnan(telemetry.column(name))
                if len(telemetry) and is_missing.all():
                    raise InputError(f"{telemetry.table.source}: column '{name}' is empty")
                if (missing := is_missing[start:stop].sum()) > (stop - start) / 2:
                    raise InputError(
                        f"{telemetry.table.source}: '{name}' is missing in {missing:,} of the "
                        f"{stop - start:,} rows to {purpose} on, which leaves too few windows"
                    )
            raise InputError(
                f"{telemetry.table.source} is too short or has too many gaps: its "
                f"{len(telemetry):,} times give {len(ends)} windows to {purpose} on, of the "
                f"{_FEWEST_WINDOWS} needed, and each takes {task.window + task.leads[-1]} rows "
                "with no gap; give more rows, a shorter --window or fewer --steps"
            )
        return ends

    def _samples(self, ends: Ints) -> Samples:
        task = self.task
        ends = thinned(ends, _MOST_CELLS // (task.window * task.width + task.steps))
        windows = windows_at(self.series.inputs, ends, task.window)
        return Samples(self.scaler.scaled(windows), labels_at(self.series, task, ends))

    def _model(self, method: str, trial: Predictor, final: Predictor) -> WindowModel:
        """`trial` has not seen the validation rows, and is scored. `final` has, and is kept."""
        task, telemetry = self.task, self.series.telemetry
        actual = labels_at(self.series, task, self.validated)
        predicted = trial(self.series, self.validated)
        score = asdict(Score.of(actual[:, -1], predicted[:, -1]))
        units = units_of([task.target, *task.features])
        card = Card(
            kind=self.kind,
            method=method,
            target=task.target,
            inputs=task.columns,
            units=units | ({task.target: self.unit} if self.unit else {}),
            validation={name: value for name, value in score.items() if np.isfinite(value)},
            settings={
                "task": asdict(task),
                "time": telemetry.time_column,
                "step": telemetry.step,
                "usual": float(np.nanmean(self.series.target[: self.split.test])),
                "trained_on": telemetry.times[[0, self.split.test - 1]].tolist(),
            },
        )
        return WindowModel(card, final, starting_margins(predicted - actual))
