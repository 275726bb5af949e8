"""`kotree init`."""

import shlex
from importlib import resources
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def init(
    path: Annotated[
        Path | None,
        Argument(help="Where to write; by default study.kotree, or the example's name."),
    ] = None,
    example: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=(
                "Copy an example folder: sor, minisat, lammps, zstd, ode, vina, replica_exchange, "
                "queue or campaign."
            ),
        ),
    ] = None,
) -> None:
    """Write a commented starter spec."""
    from kotree_cli.output_files import writing_bytes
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
            with writing_bytes(target) as file:
                file.write(source.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from error
    following = ["check", str(path)]
    if path.suffix == ".toml":
        following = ["campaign", str(path.with_stem("quick")), "--out", "results"]
    print(f"Wrote {path}. Next: kotree {shlex.join(following)}")
