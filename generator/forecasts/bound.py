"""A study's forecasts: their values in its formulas, and the caps that they imply."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from assessment.forecast import Card
from generator.forecasts.following import SeriesForecast
from generator.forecasts.loading import ForecastFunction, load_forecasts, values_of
from generator.forecasts.per_job import JobForecast
from generator.forecasts.queue import QueueForecast
from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Floats, Ints
from specs.conditions import Comparison
from specs.expression import Reference
from specs.spec import NO_CASE

# A change has every kept result scored again, so smaller ones wait until they add up.
_LEAST_CHANGE = 0.01
_PROBES = 64


class Forecasts(Stateful):
    """A *live* forecast moves with time, and holds until `poll`. A *shared* one is live, and the
    same for all jobs.

    A constraint on shared forecasts and constants alone is a *cap*: no choice of job can keep it,
    but fewer jobs can.
    """

    saved = ("_values",)

    def __init__(self, spec: Spec, given: Mapping[str, ForecastFunction]) -> None:
        self.functions = load_forecasts(spec, given=given)
        self.live = [
            forecast.name
            for forecast in spec.forecasts
            if forecast.follow or isinstance(self.functions[forecast.name], SeriesForecast)
        ]
        units = np.random.default_rng(0).random((_PROBES, len(spec.space)))
        self._probes = spec.space.from_unit(units), np.full(_PROBES, NO_CASE)
        self._values = np.full((len(self.live), _PROBES), np.nan)
        self.poll()
        self.shared = [name for name in self.live if self._is_flat(name)]
        self.caps = [
            c for c in spec.constraints if isinstance(c, Comparison) and self._is_cap(spec, c)
        ]
        others = tuple(c for c in spec.constraints if c not in self.caps)
        values = {name: partial(self._value, name) for name in self.functions}
        self.spec = replace(spec, constraints=others, forecast_values=values) if values else spec

    def poll(self) -> bool:
        """Asks the live forecasts again, for the same few jobs, and says whether any has moved."""
        has_moved = False
        for name, held in zip(self.live, self._values, strict=True):
            function = self.functions[name]
            if isinstance(function, QueueForecast):
                function.refresh()
            values = values_of(name, function, *self._probes)
            is_steady = np.abs(values - held) <= _LEAST_CHANGE * np.abs(held)
            if (np.isfinite(values) & ~is_steady).any():
                held[:], has_moved = values, True
        return has_moved

    def load(self) -> float | None:
        """How near the tightest cap is to being broken soon, 1 being at it. None if unknown."""
        loads = []
        for cap, extreme in product(self.caps, (max, min)):
            lookup = partial(self._coming, extreme)
            sides = (side.evaluate(lookup, 1)[0] for side in (cap.left, cap.right))
            smaller, larger = sides if cap.operator.startswith("<") else reversed(list(sides))
            loads.append(smaller / larger if larger > 0 else 1 + smaller - larger)
        known = [float(load) for load in loads if np.isfinite(load)]
        return max(known, default=None)

    def swing(self, name: str) -> float:
        """The forecast's coming peak over its present level; 1 while that is unknown."""
        function = self.functions[name]
        outlook = function.outlook if isinstance(function, SeriesForecast) else None
        return outlook.mean.max() / outlook.mean[0] if outlook and outlook.mean[0] > 0 else 1.0

    def card(self, name: str) -> Card:
        """Of a forecast that came from a model file."""
        function = self.functions[name]
        assert isinstance(function, SeriesForecast | JobForecast | QueueForecast)
        return function.model.card

    def inputs(self, name: str) -> list[str]:
        """The spec's names that this forecast's model takes."""
        function = self.functions[name]
        return function.inputs.bound if isinstance(function, JobForecast | QueueForecast) else []

    def _is_cap(self, spec: Spec, constraint: Comparison) -> bool:
        names = {r.name for r in constraint.references if not _is_constant(spec, r.name)}
        return constraint.operator[0] in "<>" and bool(names) and names <= set(self.shared)

    def _coming(self, extreme: Callable[[Floats], float], reference: Reference) -> Floats:
        if reference.name in self.spec.lets:
            return self.spec.lookup(*self._probes)(reference)[:1]
        function = self.functions[reference.name]
        if isinstance(function, SeriesForecast):
            return np.array([extreme(function.outlook.mean) if function.outlook else np.nan])
        return self._values[[self.live.index(reference.name)], 0]

    def _value(self, name: str, params: Floats, cases: Ints) -> Floats:
        if name in self.live and self._is_flat(name):
            return np.full(len(params), self._values[self.live.index(name), 0])
        return values_of(name, self.functions[name], params, cases)

    def _is_flat(self, name: str) -> bool:
        is_same = len(np.unique(self._values[self.live.index(name)])) == 1
        return is_same and not isinstance(self.functions[name], QueueForecast)


def _is_constant(spec: Spec, name: str) -> bool:
    return name in spec.lets and all(_is_constant(spec, r.name) for r in spec.lets[name].references)
