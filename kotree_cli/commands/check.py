"""`kotree check`."""

import shlex
import sys
from typing import Annotated

from typer import Option

from kotree_cli import flags, text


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

    spec = load_spec(spec_file)
    # Making a job also shows that the constraints can be kept.
    study = StudyEngine(spec, "rnd")
    files = InputFiles(spec)
    for_jobs = with_job_forecasts(spec, files.names_used)
    command = next(invocations(for_jobs, files, study.ask(1))).words
    warnings = list(idle_forecasts(study.model.forecasts, files.names_used))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    samples = Samples(spec, output) if output else None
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
                "output": samples and samples.values,
                "output_lines": samples and {n: o._asdict() for n, o in samples.origins.items()},
                "warnings": warnings,
            }
        )
        return
    print(*map(printable, "\n".join(meaning).split("\n")), sep="\n")
    if command:
        print(f"A job might run:\n  {printable(shlex.join(command))}")
    if samples:
        print(samples.describe())
