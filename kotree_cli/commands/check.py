"""`kotree check`."""

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags, text

if TYPE_CHECKING:
    from generator import Jobs
    from generator.engine import StudyEngine

_MOST_CASES, _MOST_NAMED = 10_000, 5


def check(
    spec_file: flags.SpecFile,
    output: Annotated[
        list[str] | None,
        Option(
            metavar="[SOURCE=]FILE",
            help="A sample of the program's output, to read metrics from. Repeat it for each "
            "source, as in stdout=run.txt.",
        ),
    ] = None,
    json: flags.Json = False,
) -> None:
    """Validate a spec, and say in words what it means."""
    from generator.engine import StudyEngine
    from generator.forecasts.influence import idle_forecasts
    from generator.forecasts.loading import with_job_forecasts
    from generator.programs.job_files import invocations
    from kotree_cli.explain import explain
    from kotree_cli.samples import Samples
    from specs import load_spec
    from specs.errors import printable
    from specs.inputs import InputFiles
    from specs.warnings import spec_warnings

    spec = load_spec(spec_file)
    with _without_warnings():
        study, files = StudyEngine(spec, "rnd"), InputFiles(spec)
    jobs, warnings = _sample_jobs(study)
    for_jobs = with_job_forecasts(spec, files.names_used)
    command = next(invocations(for_jobs, files, jobs)).words if jobs else []
    warnings += spec_warnings(spec, files)
    warnings += idle_forecasts(study.model.forecasts, files.names_used)
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    samples = Samples(spec, output) if output else None
    meaning = list(explain(study.model.forecasts))
    if json:
        text.print_json(
            {
                "application": spec.application,
                "parameters": spec.space.names,
                "metrics": spec.metric_names,
                "goal": spec.goal.text,
                "goals": [goal.text for goal in spec.goal_formulas],
                "meaning": "\n".join(meaning),
                "sample_command": command,
                "output": samples and samples.values,
                "output_lines": samples and {n: o._asdict() for n, o in samples.origins.items()},
                "warnings": [*warnings, *(spec.cases.table.notes if spec.cases else ())],
            }
        )
        return
    print(*map(printable, "\n".join(meaning).split("\n")), sep="\n")
    if command:
        print(f"A job might run:\n  {printable(shlex.join(command))}")
    if samples:
        print(samples.describe())


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Silences the engine, which would warn about our stand-in policy and repeat `check`."""
    loggers = [logging.getLogger(f"generator.{name}") for name in ("engine", "policies.proposer")]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger in loggers:
            logger.disabled = False


def _sample_jobs(study: "StudyEngine") -> tuple["Jobs | None", list[str]]:
    """Makes a job for each case, which shows whether the constraints can be kept."""
    from generator.policies.proposer import InfeasibleError

    cases = len(study.spec.cases or ()) if study.model.goal.rules else 0
    try:
        with _without_warnings():
            jobs = study.ask(min(max(cases, 1), _MOST_CASES))
    except InfeasibleError as error:
        if error.is_proven:
            raise
        return None, [f"{error}. If you know such a setting, give it as the default"]
    reasons = list(study.objective.impossible_cases.values())
    warnings = [f"{reason}, so that case will be passed over" for reason in reasons[:_MOST_NAMED]]
    if len(reasons) > _MOST_NAMED:
        warnings.append(f"so will {len(reasons) - _MOST_NAMED:,} more cases")
    return jobs, warnings
