"""A model whose inputs are a job's own parameters, `@let` values, case columns and forecasts."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from assessment.forecast import JobModel
from assessment.telemetry.columns import read_words
from assessment.telemetry.quantities import is_number_like
from generator.batches import Jobs
from specs import Spec, SpecError
from specs.arrays import Floats, Ints
from specs.errors import suggest
from specs.expression import Reference
from specs.slurm import id_of
from specs.spec import Forecast
from specs.tables import fold

_Column = Callable[[Floats, Ints], Floats]
# The inputs of a model of waits that may be given by name.
_IDS = ("user_id", "group_id", "queue_id", "partition_id")


class JobForecast:
    def __init__(self, spec: Spec, forecast: Forecast, model: JobModel) -> None:
        self.model, self.inputs = model, Inputs(spec, forecast, model.card.inputs, model.levels)

    def __call__(self, jobs: Jobs) -> Floats:
        return self.model.predict(self.inputs(jobs))


class Inputs:
    """Binds a model's inputs by name. One that is `optional` and has no match is NaN."""

    def __init__(
        self,
        spec: Spec,
        forecast: Forecast,
        names: Sequence[str],
        levels: Mapping[str, list[str]],
        optional: Collection[str] = (),
    ) -> None:
        self._spec, self._forecast, self._levels = spec, forecast, levels
        self.bound: list[str] = []
        self._columns = [self._bind(name, name in optional) for name in names]

    def __call__(self, jobs: Jobs) -> Floats:
        return np.column_stack([column(jobs.params, jobs.cases) for column in self._columns])

    def _bind(self, wanted: str, is_optional: bool) -> _Column:
        spec = self._spec
        columns = spec.cases.table.columns if spec.cases else ()
        known = [*spec.space.names, *spec.lets, *spec.forecast_values, *columns]
        name = next((n for n in known if n == wanted), None) or next(
            (n for n in known if fold(n) == fold(wanted)), None
        )
        if name is None and is_optional:
            return lambda params, cases: np.full(len(params), np.nan)
        if name is None and wanted in set(spec.forecast_names) - {self._forecast.name}:
            raise self._error(f"needs the forecast {wanted}, so put that line above this one")
        if name is None:
            raise self._error(
                f"needs '{wanted}', which is no parameter, @let or case column"
                f"{suggest(wanted, known).replace('; expected one of', ' among')}. If it is known "
                "only after a run, train the model without it"
            )
        self.bound.append(name)
        # Only a model of waits has optional inputs.
        is_named = is_optional and wanted in _IDS and self._holds_words(name)
        if is_named or wanted in self._levels:
            return self._words(name, wanted)
        return self._numbers(name)

    def _holds_words(self, name: str) -> bool:
        spec = self._spec
        if name in spec.space.names:
            return any(p.name == name and p.choice_numbers is None for p in spec.space)
        if not spec.cases or name in (*spec.lets, *spec.forecast_values):
            return False
        return not all(map(is_number_like, filter(None, read_words(spec.cases.table, name))))

    def _numbers(self, name: str) -> _Column:
        spec = self._spec
        if name in spec.space.names and self._holds_words(name):
            raise self._error(f"needs a number for {name}, whose choices are words")
        reference = Reference(name, None, self._forecast.place)
        return lambda params, cases: spec.lookup(params, cases)(reference)

    def _words(self, name: str, wanted: str) -> _Column:
        spec = self._spec
        if name in spec.space.names:
            index = spec.space.names.index(name)
            if choices := spec.space.parameters[index].choices:
                codes = self._codes(list(choices), wanted)
                return lambda params, cases: codes[params[:, index].astype(np.int64)]
        elif spec.cases and name not in (*spec.lets, *spec.forecast_values):
            words = read_words(spec.cases.table, name)
            # Words have no average, so the commonest stands for the average case.
            by_case = self._codes([*words, Counter(words).most_common(1)[0][0]], wanted)
            return lambda params, cases: by_case[cases]
        raise self._error(f"needs a word for {name}, so make it a choice or a case column")

    def _codes(self, words: list[str], wanted: str) -> Floats:
        if wanted not in self._levels:
            return np.array([id_of(word) if word else np.nan for word in words])
        levels = self._levels[wanted]
        codes = {level: code for code, level in enumerate(levels)}
        if unknown := next((word for word in words if word and word not in codes), None):
            raise self._error(f"never saw {wanted} = {unknown}{suggest(unknown, levels)}")
        return np.array([codes.get(word, np.nan) for word in words], dtype=np.float64)

    def _error(self, complaint: str) -> SpecError:
        return SpecError(f"the model {self._forecast.file} {complaint}", self._forecast.place)
