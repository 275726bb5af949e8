"""`kotree init` and `kotree check`."""

import shlex
import sys
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kotree_cli import flags, render

if TYPE_CHECKING:
    from specs import Spec


def init(
    path: Annotated[
        Path | None,
        Argument(help="Where to write; by default study.kotree, or the example's name."),
    ] = None,
    example: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Copy an example folder: sor, vina, replica_exchange, queue or campaign.",
        ),
    ] = None,
) -> None:
    """Write a commented starter spec."""
    from specs import InputError
    from specs.errors import suggest

    shipped = resources.files("specs") / "examples"
    if example is None:
        path = path / "study.kotree" if path and path.is_dir() else path or Path("study.kotree")
        files = {path: shipped / "starter.kotree"}
    else:
        names = sorted(entry.name for entry in shipped.iterdir() if entry.is_dir())
        if example not in names:
            raise InputError(f"there is no example '{example}'{suggest(example, names)}")
        folder = path or Path(example)
        files = {folder / f.name: f for f in (shipped / example).iterdir() if f.is_file()}
        path = next(target for target in files if target.stem == example and target.suffix != ".py")
    for target in files:
        if target.exists():
            raise InputError(f"{target} already exists; name another path")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for target, source in files.items():
            target.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from error
    following = ["check", str(path)]
    if path.suffix == ".toml":
        following = ["campaign", str(path.with_stem("quick")), "--out", "results"]
    print(f"Wrote {path}. Next: kotree {shlex.join(following)}")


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
    from generator.job_files import invocations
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
    warnings = list(idle_forecasts(study.forecasts, files.names_used))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    readings = _read_sample(spec, output) if output else None
    meaning = list(explain(study))
    if json:
        render.print_json(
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
        print(render.aligned((name, f"{value:.15g}") for name, value in readings.items()))


def _read_sample(spec: "Spec", path: Path) -> dict[str, float]:
    """The one file stands in for every output that the spec names."""
    from generator.outputs import UnreadableError, read_output
    from generator.results import parse_result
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
