"""`kotree check`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags, text

if TYPE_CHECKING:
    from specs import Spec


def check(
    spec_file: flags.SpecFile,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="A sample of the program's output, to read metrics from."),
    ] = None,
    json: flags.Json = False,
) -> None:
    """Validate a spec, and say in words what it means."""
    from generator.engine import StudyEngine
    from generator.forecasts.influence import idle_forecasts
    from generator.forecasts.loading import with_job_forecasts
    from generator.programs.job_files import invocations
    from kotree_cli.explain import explain
    from specs import load_spec
    from specs.errors import printable
    from specs.inputs import InputFiles

    spec = load_spec(spec_file)
    # Making a job also shows that the constraints can be kept.
    study = StudyEngine(spec, "rnd")
    files = InputFiles(spec)
    for_jobs = with_job_forecasts(spec, files.names_used)
    command = next(invocations(for_jobs, files, study.ask(1))).words
    warnings = list(idle_forecasts(study.model.forecasts, files.names_used))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    readings = _read_sample(spec, output) if output else None
    meaning = list(explain(study.model.forecasts))
    if json:
        text.print_json(
            {
                "application": spec.application,
                "parameters": spec.space.names,
                "metrics": spec.metric_names,
                "goal": spec.goal.text,
                "meaning": "\n".join(meaning),
                "sample_command": command,
                "output": readings,
                "warnings": warnings,
            }
        )
        return
    print(*map(printable, "\n".join(meaning).split("\n")), sep="\n")
    if command:
        print(f"A job might run:\n  {printable(shlex.join(command))}")
    if readings is not None:
        print(f"From {output}, kotree would read:")
        print(text.aligned((name, f"{value:.15g}") for name, value in readings.items()))


def _read_sample(spec: "Spec", path: Path) -> dict[str, float]:
    """The one file stands in for every output that the spec names."""
    from generator.programs.outputs import UnreadableError, read_output
    from generator.programs.results import parse_result
    from specs import InputError

    try:
        text = read_output(path)
        if text is None:
            raise InputError(f"there is no file {path}")
        reading = parse_result(spec, lambda _: text, [str(path)])
    except UnreadableError as error:
        raise InputError(f"a result like {path} would be set aside: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    return dict(zip(spec.metric_names, reading.metrics, strict=True))
