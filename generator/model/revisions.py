"""The parameters and metrics that a study has had, and old jobs' values in today's terms."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from specs import Spec
from specs.arrays import Bools, Floats, Ints
from specs.space import Parameter, Space
from specs.spec import Metric


class Revision(NamedTuple):
    first_job: int
    parameters: tuple[Parameter, ...]
    metrics: tuple[Metric, ...]

    @property
    def metric_names(self) -> list[str]:
        return [metric.name for metric in self.metrics]


class Revisions:
    """The revisions of a spec, oldest first. Columns and choices are matched by name."""

    def __init__(self, spec: Spec, revisions: Sequence[Revision] = ()) -> None:
        self._spec = spec
        self._all = list(revisions) or [Revision(0, spec.space.parameters, spec.metrics)]
        self._first_jobs = [revision.first_job for revision in self._all]
        self._former = {
            parameter.name: parameter.value(parameter.was)
            for revision in self._all
            for parameter in revision.parameters
            if parameter.was is not None
        }
        self.changed = len(self._all) > 1
        self.first_current_job = self._first_jobs[-1]

    def __len__(self) -> int:
        return len(self._all)

    def groups(self, ids: Ints) -> Iterator[tuple[Revision, Ints]]:
        """Each revision that some of these jobs were made under, with their rows."""
        owners = np.searchsorted(self._first_jobs, ids, side="right") - 1
        for owner in np.unique(owners).tolist():
            yield self._all[owner], np.flatnonzero(owners == owner)

    def spec_of(self, job: int) -> Spec:
        """Today's spec with the parameters and metrics that the job was made with."""
        if job >= self.first_current_job:
            return self._spec
        revision, _ = next(self.groups(np.array([job])))
        space = Space(revision.parameters)
        return replace(self._spec, space=space, metrics=revision.metrics, conditions={})

    def current_params(self, revision: Revision, params: Floats) -> Floats:
        old = {p.name: (p, column) for p, column in zip(revision.parameters, params.T, strict=True)}
        current = np.empty((len(params), len(self._spec.space)))
        for index, parameter in enumerate(self._spec.space):
            if parameter.name not in old:
                current[:, index] = self._former_number(parameter, index)
                continue
            before, column = old[parameter.name]
            if before.choices != parameter.choices:
                places = np.array([parameter.number(choice) for choice in before.choices])
                column = places[column.astype(np.int64)]
            current[:, index] = column
        return self._at_rest(revision, params, current) if self._spec.conditions else current

    def _at_rest(self, revision: Revision, params: Floats, current: Floats) -> Floats:
        """Moves the values that only stood in for an absent parameter to today's resting ones.

        A value that the program was given stays, even if the parameter would be inactive today.
        """
        space, old = self._spec.space, Space(revision.parameters)
        stood_in = np.ones(current.shape, dtype=bool)
        for column, before, resting in zip(params.T, old, old.resting, strict=True):
            stood_in[:, space.names.index(before.name)] = (column == resting) & (
                before.default is None
            )
        return np.where(stood_in, self._spec.canonical(current), current)

    def unreported(self, ids: Ints) -> Bools:
        """[jobs, metrics]: the reported ones that were declared only after the job was made."""
        lacking = np.zeros((len(ids), len(self._spec.metrics)), dtype=bool)
        for revision, rows in self.groups(ids) if self.changed else ():
            lacking[rows] = ~np.isin(
                self._spec.metric_names, [*revision.metric_names, *self._spec.derived]
            )
        return lacking

    def _former_number(self, parameter: Parameter, index: int) -> float:
        """The value that jobs had before the parameter was added. It may be off today's scale.

        That is its `was`. A parameter that was inactive in those jobs has none, and rests.
        """
        if parameter.name not in self._former:
            return float(self._spec.space.resting[index])
        former = self._former[parameter.name]
        return parameter.number(former) if isinstance(former, str) else former


def rearranged(values: Floats, names: Sequence[str], wanted: Sequence[str]) -> Floats:
    """The columns under other names, with NaN for those that it lacks."""
    padded = np.column_stack([values, np.full(len(values), np.nan)])
    return padded[:, [names.index(name) if name in names else -1 for name in wanted]]
