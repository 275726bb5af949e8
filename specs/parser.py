"""Reading and checking a spec, or a model or a condition that goes with one."""

import os
from dataclasses import replace
from pathlib import Path

from specs import limits
from specs.checks import check_names
from specs.conditional import guarded, with_guards
from specs.conditions import Condition, parse_condition
from specs.cursor import Cursor
from specs.directives import Reader, names_for
from specs.errors import SpecError, suggest
from specs.expression import Names
from specs.files import read_bytes, read_text
from specs.inputs import InputFiles
from specs.rounding import check_formats, rounding_fields
from specs.spec import (
    Spec,
)


def load_spec(path: Path | str) -> Spec:
    """Reads a spec from a file, and checks the files that it names.

    The model files of `@forecast` lines are read now, so training one again does not change a
    spec that is already loaded.

    Args:
        path: The spec file. Paths in the spec are relative to its folder.

    Returns:
        The parsed spec.

    Raises:
        SpecError: The spec, or a template that it names, has a mistake.
        InputError: A file cannot be read, or is too large.

    Examples:
        >>> from pathlib import Path
        >>> from specs import load_spec
        >>> _ = Path("solver.kotree").write_text('''
        ... @application solver
        ... @parameter omega real [1 2]
        ... @goal cpu_time
        ... ''')
        >>> load_spec("solver.kotree").application
        'solver'
    """
    return load_with_cases(Path(path), None)


def load_with_cases(path: Path, cases: str | None) -> Spec:
    """As `load_spec`, with `cases` as `parse_spec` takes them."""
    spec = parse_spec(read_text(path, limits.SETTINGS_BYTES), path=path, cases=cases)
    formats = rounding_fields([*spec.command, *InputFiles(spec).templates])
    check_formats(spec.space, formats)
    return with_forecast_files(replace(spec, formats=formats))


def with_forecast_files(spec: Spec) -> Spec:
    """Reads the model files that are there, so that retraining changes no study under way."""
    forecasts = (
        replace(forecast, content=read_bytes(path))
        if forecast.content is None and os.path.isfile(path := spec.directory / forecast.file)
        else forecast
        for forecast in spec.forecasts
    )
    return replace(spec, forecasts=tuple(forecasts))


def parse_spec(text: str, *, path: Path | None = None, cases: str | None = None) -> Spec:
    """Parses the text of a spec.

    Unlike `load_spec`, it does not open the files of `@input` and `@forecast` lines.

    Args:
        text: The spec.
        path: The file that the text came from. Errors name it, and paths in the spec are relative
            to its folder. Without it they are relative to the working directory.
        cases: The text of the `@cases` table, to use instead of reading its file.

    Returns:
        The parsed spec.

    Raises:
        SpecError: The spec has a mistake.
        InputError: The text is over 1 MB, or the table of cases is faulty.

    Examples:
        >>> from specs import parse_spec
        >>> spec = parse_spec('''
        ... @parameter x real [-5 5]
        ... @parameter y real [-5 5]
        ... @metric error
        ... @goal error
        ... ''')
        >>> spec.space.names, spec.metric_names
        (('x', 'y'), ('error',))
    """
    spec = Reader(text, str(path or "the spec")).build(path, cases)
    check_names(spec)
    return with_guards(spec)


def with_model(spec: Spec, text: str, file: str) -> Spec:
    """The spec with the formulas of a second file. Types and ranges still come from the spec."""
    reader = Reader(text, file)
    reader.finish(_names_of(spec))
    for name, place in reader.parameter_places.items():
        if name not in spec.space.names:
            raise SpecError(
                f"the spec has no parameter '{name}'{suggest(name, spec.space.names)}", place
            )
    spec = replace(spec, model=tuple(reader.formulas))
    check_names(spec)
    return spec


def condition_on(spec: Spec, text: str, source: str) -> Condition:
    """A condition on the spec's parameters, metrics and forecasts, as in a `@constraint`."""
    cursor = Cursor(source, 1, text)
    condition = parse_condition(cursor, _names_of(spec))
    cursor.finish()
    check_names(replace(spec, constraints=(condition,)))
    return guarded(condition, spec.may_lack, False)


def _names_of(spec: Spec) -> Names:
    own = (*spec.space.names, *spec.metric_names, *spec.lets, *spec.forecast_names)
    return names_for({parameter.name: parameter for parameter in spec.space}, spec.cases, own)
