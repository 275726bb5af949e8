"""Fitting each method, and blending them by their errors on rolling splits."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from assessment.forecast.model_file import Card
from assessment.forecast.models import Progress, require
from assessment.forecast.series import baselines
from assessment.forecast.series.baselines import Linear, Samples
from assessment.forecast.series.blending import best_shares, best_trust
from assessment.forecast.series.intervals import starting_margins
from assessment.forecast.series.model import BASELINES, BLEND, NETWORKS, Predictor, WindowModel
from assessment.forecast.series.scores import Score
from assessment.forecast.series.task import (
    TEST_SHARE,
    Scaler,
    Series,
    Split,
    Task,
    labelled_ends,
    labels_at,
    thinned,
    windows_at,
)
from assessment.telemetry.quantities import units_in
from specs import InputError, Table
from specs.arrays import Ints
from specs.errors import suggest

METHODS = (*BASELINES, *NETWORKS, BLEND)
EPOCHS = 60
_FEWEST_WINDOWS = 10
_MOST_CELLS = 20_000_000
_MOST_VALIDATED = 5000
_LEAST_SHARE = 0.02  # or a network is not worth the running


@dataclass(frozen=True)
class Trained:
    model: WindowModel  # the one asked for, or else the blend
    models: dict[str, WindowModel]  # all that were fitted, by method
    series: Series
    split: Split

    def giveaways(self) -> list[str]:
        """A warning for each input of an estimate that is the target, as energy a step is power."""
        task, rows = self.model.task, slice(self.split.test)
        warnings = []
        for name, values in zip(task.features, self.series.inputs[rows].T, strict=False):
            is_known = (values != 0) & ~np.isnan(values + self.series.target[rows])
            ratios = self.series.target[rows][is_known] / values[is_known]
            if task.estimate and len(ratios) > 1 and ratios.std() < 1e-3 * abs(ratios.mean()):
                warnings.append(f"'{name}' is the target in another unit, so this proves nothing")
        return warnings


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
    progress: Progress = lambda name, share: None,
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
    method = method or BLEND
    networks = NETWORKS.get("ensemble" if method == BLEND else method, [])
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
    series = task.read(table, time, time_unit, None, {target: unit} if unit else None)
    fit = _Fit(kind, task, series, test_share, unit, is_rolling=method == BLEND)
    fitted = fit.baselines() | fit.networks(networks, epochs, seed, progress)
    models = {name: fit.model(name, predictors) for name, predictors in fitted.items()}
    if method == BLEND:
        models[BLEND] = fit.model(BLEND, fit.blend(fitted))
    return Trained(models[method], models, series, fit.split)


def baselines_for(model: WindowModel, table: Table, test_share: float = TEST_SHARE) -> Trained:
    """A saved model, beside baselines that are fitted to this table for the same task."""
    table.text(model.task.target)
    series = model.read(table)
    fit = _Fit(model.card.kind, model.task, series, test_share, None, is_rolling=False)
    models = {name: fit.model(name, predictors) for name, predictors in fit.baselines().items()}
    return Trained(model, models | {model.card.method: model}, series, fit.split)


class _Fit:
    """What all methods share. Each gives a predictor for each split, and then one for use."""

    def __init__(
        self,
        kind: str,
        task: Task,
        series: Series,
        test_share: float,
        unit: str | None,
        *,
        is_rolling: bool,
    ) -> None:
        self.kind, self.task, self.series = kind, task, series
        self.split = split = Split.of(len(series.target), test_share)
        self._most = _MOST_CELLS // (task.window * task.width + task.steps)  # windows
        newest = self._ends(0, split.validation, "fit"), self._ends(*split, "validate")
        parts = [((0, each.validation), each) for each in split.earlier() if is_rolling]
        ends = [[labelled_ends(series, task, *rows) for rows in part] for part in parts]
        ends = [*(pair for pair in ends if min(map(len, pair)) >= _FEWEST_WINDOWS), [*newest]]
        self.validated = [thinned(own, min(_MOST_VALIDATED, self._most)) for _, own in ends]
        if np.nanmin(known := series.target[: split.validation]) == np.nanmax(known):
            raise InputError(f"'{task.target}' never changes in the rows to fit: nothing to learn")
        self.scaler = Scaler.fit(series.inputs[: split.validation])
        self.floor = 0.0 if np.nanmin(series.target[: split.test]) >= 0 else -np.inf
        self.validation = list(map(self._samples, self.validated))
        fitted = [*(own for own, _ in ends), self._ends(0, split.test, "fit")]
        self.fitted = list(map(self._samples, fitted))
        self.start = baselines.persistence(task, self.scaler)
        penalty = baselines.best_penalty(self.fitted[-2], self.validation[-1], self.start)
        self.ridges = [baselines.ridge(samples, self.start, penalty) for samples in self.fitted]
        stated = units_in(series.telemetry.table, [task.target, *task.features])
        self.units = stated | ({task.target: unit} if unit else {})

    def baselines(self) -> dict[str, list[Predictor]]:
        maps = {
            "persistence": [self.start] * len(self.fitted),
            "linear": [baselines.least_squares(samples, self.start) for samples in self.fitted],
            "ridge": self.ridges,
        }
        return {
            method: [Predictor(self.scaler, linear, {}, self.floor) for linear in maps[method]]
            for method in BASELINES[self.task.estimate :]
        }

    def networks(
        self, names: list[str], epochs: int, seed: int, progress: Progress
    ) -> dict[str, list[Predictor]]:
        """The newest split finds the number of epochs, and the other fits take as many."""
        if not names:
            return {}
        from assessment.forecast.series.networks import Descent

        left = [ridge.unexplained(own) for ridge, own in zip(self.ridges, self.fitted, strict=True)]
        validation, correctors = self.ridges[-2].unexplained(self.validation[-1]), {}
        for name in names:
            trial, best = Descent(name, self.task, left[-2], seed).stopped_early(
                validation, epochs, partial(progress, name)
            )
            correctors[name] = [
                trial if own is left[-2] else Descent(name, self.task, own, seed).after(best)
                for own in left
            ]
        return {
            method: [
                Predictor(self.scaler, ridge, {n: correctors[n][place] for n in parts}, self.floor)
                for place, ridge in enumerate(self.ridges)
            ]
            for method, parts in NETWORKS.items()
            if set(parts) <= set(names)
        }

    def blend(self, fitted: Mapping[str, list[Predictor]]) -> list[Predictor]:
        """Each split finds its best shares, and the blend takes their mean."""
        members = {name: fitted[name] for name in ("linear", "ridge", *NETWORKS["ensemble"])}
        splits = list(enumerate(zip(self.validated, self.validation, strict=True)))
        found = [
            best_shares(np.array([m[at](self.series, ends) - own.labels for m in members.values()]))
            for at, (ends, own) in splits
        ]
        mean = np.mean(found, axis=0)
        mean = np.where(mean < _LEAST_SHARE, 0, mean)
        shares = dict(zip(members, (mean / mean.sum()).tolist(), strict=True))
        blends = []
        for plain, both in zip(fitted["linear"], fitted["ensemble"], strict=True):
            # The networks correct ridge, so its map has their shares too.
            maps = zip(plain.linear, both.linear, strict=True)
            linear = Linear(*(ridge + shares["linear"] * (own - ridge) for own, ridge in maps))
            correctors = {name: each for name, each in both.correctors.items() if shares[name]}
            blends.append(Predictor(self.scaler, linear, correctors, self.floor, shares))
        if self.task.estimate:
            return blends
        trusts = []
        for at, (ends, own) in splits:
            last = self.series.inputs[ends, :1]
            trusts.append(best_trust(blends[at](self.series, ends) - last, own.labels - last))
        return [replace(blend, trust=np.mean(trusts, axis=0)) for blend in blends]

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
        task, ends = self.task, thinned(ends, self._most)
        windows = windows_at(self.series.inputs, ends, task.window)
        return Samples(self.scaler.scaled(windows), labels_at(self.series, task, ends))

    def model(self, method: str, predictors: list[Predictor]) -> WindowModel:
        """The newest split's predictor is scored. The last has seen its rows too, and is kept."""
        task, telemetry, ends = self.task, self.series.telemetry, self.validated[-1]
        *_, trial, final = predictors
        actual = self.validation[-1].labels
        predicted = trial.following(self.series, task, ends, len(ends))
        score = asdict(Score.of(actual[:, -1], predicted[:, -1]))
        card = Card(
            kind=self.kind,
            method=method,
            target=task.target,
            inputs=task.columns,
            units=dict(self.units),
            validation={name: value for name, value in score.items() if np.isfinite(value)},
            settings={
                "task": asdict(task),
                "time": telemetry.time_column,
                "step": telemetry.step,
                "usual": float(np.nanmean(self.series.target[: self.split.test])),
                "trained_on": telemetry.times[[0, self.split.test - 1]].tolist(),
                "shares": final.shares,
            },
        )
        return WindowModel(card, final, starting_margins(predicted - actual))
