"""The commands that read or feed a stored study."""

import csv
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from kotree_cli import flags, render

if TYPE_CHECKING:
    from specs.arrays import Floats
    from specs.space import Space


def best(
    db: flags.Db = flags.DEFAULT_DB, study: flags.WhichStudy = None, json: flags.Json = False
) -> None:
    """Print the best settings found, and how sure we are."""
    from generator import NoBestError
    from generator.store.status import count_held
    from generator.store.stored import StoredStudy

    with StoredStudy.open(db, study) as stored:
        try:
            found = stored.best()
        except NoBestError as error:
            if not (held := count_held(stored)):
                raise
            waiting = f"{render.counted(held, 'result')} must first be checked by another user"
            raise NoBestError(f"{error}; {waiting}") from error
    if json:
        render.print_json(asdict(found))
    else:
        print(render.best_text(found, stored.spec))


def predict(
    values: Annotated[list[str], Argument(metavar="NAME=VALUE...", help="One for each parameter.")],
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Predict the metrics and the length of a job."""
    from generator.store.stored import StoredStudy

    with StoredStudy.open(db, study) as stored:
        spec = stored.spec
        point = [_point(spec.space, values)]
        model = stored.load()
    prediction = model.predict(point)
    expected, upper = (float(flops[0]) for flops in model.lengths(point))
    means, stds = (dict(zip(spec.metric_names, a[0].tolist(), strict=True)) for a in prediction[:2])
    count = int(prediction.count[0])
    if json:
        lengths = {"expected_flops": expected, "upper_flops": upper}
        render.print_json({"mean": means, "std": stds, "count": count, **lengths})
        return
    usual, long = (render.duration(flops / spec.reference_speed) for flops in (expected, upper))
    print(f"From {render.counted(count, 'result')} nearby:")
    rows = [
        (n, f"{render.number(means[n])}, standard deviation {render.number(stds[n])}")
        for n in means
    ]
    print(render.aligned([*rows, ("length", f"{usual} on the reference core, seldom over {long}")]))


def export(
    file: Annotated[
        Path | None, Argument(help="Where to write; standard output by default.")
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Write every job and its outcome as CSV."""
    from generator.store.stored import StoredStudy
    from generator.store.transfer import export_columns, export_rows
    from kotree_cli.output_files import writing
    from specs import InputError

    with StoredStudy.open(db, study) as stored:
        if file and file.exists() and str(file.resolve()) == stored.database.url.database:
            raise InputError(f"{file} is the database itself; name another file")
        with writing(file) if file else nullcontext(sys.stdout) as out:
            write = _write_json if json else _write_csv
            write(out, export_columns(stored.spec), export_rows(stored))


def import_results(
    file: Annotated[Path, Argument(help="A table with a column for each parameter and metric.")],
    spec_file: Annotated[
        Path | None,
        Option("--spec", metavar="SPEC", help="Needed if the study does not exist yet."),
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Learn results that were computed elsewhere."""
    from generator import State
    from generator.store import transfer
    from generator.store.ledger import Ledger
    from generator.store.stored import StoredStudy
    from specs import InputError, load_spec, read_table

    if spec_file:
        spec = load_spec(spec_file)
    else:
        with StoredStudy.open(db, study) as stored:
            spec, study = stored.spec, stored.name
    table = read_table(file, expect=[*spec.space.names, *spec.metric_names])
    results = transfer.read_results(spec, table)
    with Ledger.claim(db, spec, study) as ledger:
        new = transfer.without_known(ledger, results)
        if not len(new):
            raise InputError(f"the study already has the results in {file}")
        states = Counter(transfer.import_results(ledger, new).states.tolist())
    succeeded, failed = states[State.SUCCEEDED], states[State.FAILED]
    skipped = len(table) - succeeded - failed
    if json:
        render.print_json({"succeeded": succeeded, "failed": failed, "skipped": skipped})
    else:
        passed_over = {
            "had no outcome": len(table) - len(results),
            "had been learned before": len(results) - len(new),
        }
        rest = "".join(f"; {render.counted(n, 'row')} {why}" for why, n in passed_over.items() if n)
        print(
            f"Imported {render.counted(succeeded, 'result')} and "
            f"{render.counted(failed, 'failure')}{rest}."
        )


def _point(space: "Space", values: list[str]) -> "Floats":
    from specs import InputError
    from specs.errors import suggest

    given = {}
    for pair in values:
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"write each value as NAME=VALUE, not as '{pair}'")
        if name not in space.names:
            raise InputError(f"there is no parameter '{name}'{suggest(name, space.names)}")
        given[name] = text
    if missing := [name for name in space.names if name not in given]:
        raise InputError(f"give a value for {', '.join(missing)} too")
    return space.row(given)


def _write_csv(out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(render.cell, columns))
    writer.writerows(map(render.cell, row) for row in rows)


def _write_json(out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    out.write("[")
    for position, row in enumerate(rows):
        out.write(f"{',' if position else ''}\n{dumps(dict(zip(columns, row, strict=True)))}")
    out.write("\n]\n")
