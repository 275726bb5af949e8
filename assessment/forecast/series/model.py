"""A trained model: a linear map, and perhaps networks that correct it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from assessment.forecast.model_file import Arrays, Card, prefixed, under
from assessment.forecast.models import Outlook, SeriesModel, TooLittleTelemetryError, require
from assessment.forecast.series.baselines import Linear
from assessment.forecast.series.blending import live_trust
from assessment.forecast.series.intervals import margins, memory, outcomes_known
from assessment.forecast.series.task import (
    Scaler,
    Series,
    Task,
    labelled_ends,
    labels_at,
    window_ends,
    windows_at,
)
from specs import InputError, Table
from specs.arrays import Floats, Ints

if TYPE_CHECKING:
    from assessment.forecast.series.networks import Corrector

BLEND = "blend"
BASELINES = ("persistence", "linear", "ridge")
NETWORKS = {"lstm": ["lstm"], "transformer": ["transformer"], "ensemble": ["lstm", "transformer"]}
_CELLS_AT_ONCE = 50_000
_FEWEST_WAITS = 8  # between rows, to tell another step from jitter


@dataclass(frozen=True, eq=False)
class Predictor:
    scaler: Scaler
    linear: Linear
    correctors: Mapping[str, "Corrector"]
    floor: float  # 0 for a target that was never negative
    shares: Mapping[str, float] | None = None  # of the correctors; by default, equal ones
    # For each step, how far a blend goes from the last reading toward this forecast.
    trust: Floats | None = None

    def __call__(self, series: Series, ends: Ints) -> Floats:
        """[ends, steps], from the windows that end at these entries."""
        window, width, _ = self.linear.weights.shape
        batches = np.array_split(ends, 1 + len(ends) * window * width // _CELLS_AT_ONCE)
        values = [self._from(windows_at(series.inputs, batch, window)) for batch in batches]
        return np.maximum(np.concatenate(values), self.floor)

    def _from(self, windows: Floats) -> Floats:
        scaled = self.scaler.scaled(windows)
        values = self.linear(scaled)
        for name, corrector in self.correctors.items() if len(windows) else ():
            share = self.shares[name] if self.shares else 1 / len(self.correctors)
            values += share * corrector.corrections(scaled)
        return values

    def following(self, series: Series, task: Task, ends: Ints, labelled: int) -> Floats:
        """The forecasts, as a blend's are once the first `labelled` have taught the later ones."""
        if self.trust is None:
            return self(series, ends)
        last = series.inputs[ends, :1]
        changes = self(series, ends) - last
        actual = labels_at(series, task, ends[:labelled]) - last[:labelled]
        known = outcomes_known(ends, np.array(task.leads), labelled)
        return np.asarray(last + changes * live_trust(self.trust, changes, actual, known))


class WindowModel(SeriesModel):
    def __init__(self, card: Card, predictor: Predictor, starting_margins: Floats) -> None:
        self.card = card
        self.task = Task(**card.settings["task"])
        self.step = float(card.settings["step"])
        self.window = self.task.window
        self.usual = float(card.settings["usual"])
        self.predictor = predictor
        self.starting_margins = starting_margins

    def for_table(self, *, time: str | None, where: dict[str, str] | None) -> "WindowModel":
        """The same model, for a table with another time column or for another of its series."""
        task = replace(self.task, where=where or self.task.where)
        changed = {"time": time or self.card.settings["time"], "task": asdict(task)}
        card = replace(self.card, settings=self.card.settings | changed)
        return WindowModel(card, self.predictor, self.starting_margins)

    def read(self, table: Table) -> Series:
        time = table.find(self.card.settings["time"])
        units = {n: self.card.units.get(n, "") for n in (self.task.target, *self.task.features)}
        series = self.task.read(table, time, None, self.step, units)
        waits = np.diff(series.telemetry.times)
        is_a_step = np.abs(waits - self.step) <= self.step / 5
        # A logger whose rate was changed to the model's will do, whatever its history.
        newest = is_a_step[-max(self.window - 1, _FEWEST_WAITS) :]
        if len(waits) >= _FEWEST_WAITS and max(is_a_step.mean(), newest.mean()) < 1 / 4:
            raise InputError(
                f"{table.source} has a row every {np.median(waits):g} seconds, "
                f"but the model learned from one every {self.step:g}"
            )
        return series

    def outlook(self, telemetry: Table) -> Outlook:
        series = self.read(telemetry)
        count = len(series.target)
        newest = window_ends(series, self.task)[-1:]
        if newest.tolist() != [count - 1]:
            raise TooLittleTelemetryError(
                f"{telemetry.source} must end in {self.window} rows, {self.step:g} seconds apart, "
                f"with no gap and with values for {', '.join(self.card.inputs)}",
                rows=count,
            )
        past = labelled_ends(series, self.task, 0, count)[-memory(self.task.steps) :]
        mean, low, high = self.forecasts(series, np.union1d(past, newest), len(past))
        times = series.telemetry.times[-1] + self.step * np.array(self.task.leads)
        self.last_row = float(series.telemetry.times[-1]), float(series.target[-1])
        return Outlook(times, mean[-1], low[-1], high[-1])

    def forecasts(self, series: Series, ends: Ints, labelled: int) -> tuple[Floats, Floats, Floats]:
        """Mean, low and high, each [ends, steps]. The first `labelled` teach the later ones."""
        mean = self.predictor.following(series, self.task, ends, labelled)
        errors = mean[:labelled] - labels_at(series, self.task, ends[:labelled])
        # An estimate's error is of use from the next entry on.
        waits = np.maximum(self.task.leads, 1)
        margin = margins(self.starting_margins, errors, ends, waits)
        return mean, np.maximum(mean - margin, self.predictor.floor), mean + margin

    def arrays(self) -> Arrays:
        predictor = self.predictor
        arrays = {
            **predictor.scaler._asdict(),
            **predictor.linear._asdict(),
            "floor": np.array(predictor.floor),
            "starting_margins": self.starting_margins,
        }
        if predictor.trust is not None:
            arrays["trust"] = predictor.trust
        for name, corrector in predictor.correctors.items():
            arrays |= prefixed(f"{name}.", corrector.arrays())
        return arrays


def restore(card: Card, arrays: Arrays) -> WindowModel:
    task = Task(**card.settings["task"])
    if (task.target, task.columns) != (card.target, card.inputs):
        raise ValueError("its task does not fit its card")
    if not (isinstance(task.where, dict) and isinstance(task.estimate, bool)):
        raise TypeError("its task is of the wrong form")
    shapes = {
        "centre": (task.width,),
        "spread": (task.width,),
        "weights": (task.window, task.width, task.steps),
        "bias": (task.steps,),
        "starting_margins": (task.steps,),
        **({"trust": (task.steps,)} if card.method == BLEND and not task.estimate else {}),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape or np.isnan(arrays[name]).any():
            raise ValueError(f"its array '{name}' does not fit its card")
    if not (card.settings["step"] > 0 and isinstance(card.settings["time"], str)):
        raise ValueError("its card has no clock")
    shares, names = None, [] if card.method in (*BASELINES, BLEND) else NETWORKS[card.method]
    if card.method == BLEND:
        shares = {name: float(share) for name, share in card.settings["shares"].items()}
        names = [name for name in NETWORKS["ensemble"] if shares[name]]
    predictor = Predictor(
        Scaler(arrays["centre"], arrays["spread"]),
        Linear(arrays["weights"], arrays["bias"]),
        _restore_correctors(names, task, arrays) if names else {},
        float(arrays["floor"]),
        shares,
        arrays.get("trust"),
    )
    return WindowModel(card, predictor, arrays["starting_margins"])


def _restore_correctors(names: list[str], task: Task, arrays: Arrays) -> dict[str, "Corrector"]:
    require("torch")
    from assessment.forecast.series.networks import Corrector

    return {name: Corrector.restore(name, task, under(f"{name}.", arrays)) for name in names}
