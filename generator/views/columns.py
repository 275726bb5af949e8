"""Which column of a table holds each parameter and metric, for `import` and `try --settings`.

`match_columns` knows the prefixes that other tools put before a name, so that `params_lr`,
`param_lr` and `config/lr` all hold `lr`. `read_params` then gives the rows as settings.
"""

import re
import shlex
from collections.abc import Callable, Collection, Mapping

import numpy as np

from specs import InputError, Spec, Table
from specs.arrays import Floats
from specs.errors import quoted, suggest
from specs.tables import fold

_PARAMETER_PREFIX = re.compile(r"(?:params?|parameters|config)[_./: ]", re.IGNORECASE)
_METRIC_PREFIX = re.compile(
    r"(?:values?|user.attrs|mean.test|summary|metrics)[_./: ]", re.IGNORECASE
)
# Between the levels of a nested configuration, or the steps of a pipeline.
_LEVEL = re.compile(r"__|[/.]")


def headings_for(spec: Spec) -> list[str]:
    """Names that a table's header may hold, to give `read_table`."""
    prefixes = ("", "params_", "param_", "config/")
    return [*(p + name for name in spec.space.names for p in prefixes), *spec.metric_names]


def match_columns(
    spec: Spec, table: Table, given: Mapping[str, str], *, prefix_first: bool = False
) -> dict[str, str]:
    """The column of each parameter and metric that has one, beside those that are `given`.

    No column serves two names, so T is not also t. Closer matches are made first. With
    `prefix_first`, the parameter duration is params_duration even if there is a column duration.
    """
    prefixes = dict.fromkeys(spec.space.names, _PARAMETER_PREFIX)
    prefixes |= {metric.name: _METRIC_PREFIX for metric in spec.reported_metrics}
    # For each prefix, what is left of the columns that have it.
    rests = {
        prefix: {c: c[start.end() :] for c in table.columns if (start := prefix.match(c))}
        for prefix in (_PARAMETER_PREFIX, _METRIC_PREFIX)
    }

    def after_prefix(form: Callable[[str], str]) -> Callable[[str], list[str]]:
        formed = {p: [(c, form(rest)) for c, rest in rests[p].items()] for p in rests}
        return lambda name: [c for c, rest in formed[prefixes[name]] if rest == form(name)]

    def exactly(name: str) -> list[str]:
        return [name] if name in table.columns else []

    plain, prefixed = [exactly, table.alike], [after_prefix(str)]
    steps = prefixed + plain if prefix_first else plain + prefixed
    steps += [after_prefix(fold), after_prefix(lambda rest: _LEVEL.split(rest)[-1])]
    columns = dict(given)
    for step in steps:
        for name in [name for name in prefixes if name not in columns]:
            found = [column for column in step(name) if column not in columns.values()]
            if any(table.text(other) != table.text(found[0]) for other in found[1:]):
                raise InputError(
                    f"{table.source}: {name} could be the column {quoted(found[0])} or "
                    f"{quoted(found[1])}; rename one, or import with {option(name, found[0])}"
                )
            if found:
                columns[name] = found[0]
    return columns


def option(name: str, heading: str) -> str:
    return f"--column {shlex.quote(f'{name}={heading}')}"


def no_column(table: Table, name: str, taken: Collection[str] = ()) -> str:
    free = [column for column in table.columns if column not in taken]
    return f"{table.source} has no column '{name}'{suggest(name, free)}"


def read_params(spec: Spec, table: Table, columns: Mapping[str, str]) -> Floats:
    """NaN stands for a value that the table does not give."""
    params = np.full((len(table), len(spec.space)), np.nan)
    for index, parameter in enumerate(spec.space):
        if column := columns.get(parameter.name):
            params[:, index] = table.values_of(parameter, column, allow_missing=True)
    return params


def refuse_missing(
    spec: Spec,
    table: Table,
    params: Floats,
    columns: Mapping[str, str],
    without_column: Callable[[str], str],
) -> None:
    """`without_column` words the error for a name that has no column."""
    for row, index in np.argwhere(np.isnan(params))[:1].tolist():
        if (name := spec.space.names[index]) not in columns:
            raise InputError(without_column(name))
        cell = table.text(columns[name])[row]
        reason = f"{quoted(cell)} is no value" if cell else "it is empty"
        advice = f"if {name} does not always apply, say when with 'if' in the spec"
        raise table.error(row, columns[name], f"{reason}; {advice}")
