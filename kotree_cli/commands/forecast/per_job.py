"""The rows and warnings that several kinds of forecast write alike."""

import csv
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from assessment.forecast import Card
from kotree_cli.output_files import write_csv
from kotree_cli.text import cell, print_json
from specs.errors import printable


def show_predicted(
    card: Card,
    columns: Mapping[str, Sequence[str]],
    predicted: Sequence[float],
    /,
    *,
    out: Path | None,
    as_json: bool,
    **details: object,
) -> None:
    """The rows go to `out`, or else to standard output, as CSV. `details` go into the JSON."""
    rows = [(*columns, "predicted"), *zip(*columns.values(), predicted, strict=True)]
    if out:
        write_csv(out, rows)
    if as_json:
        unit = card.units.get(card.target)
        print_json({"target": card.target, "unit": unit, "predicted": predicted} | details)
    elif not out:
        shown = ([cell(printable(str(value))) for value in row] for row in rows)
        csv.writer(sys.stdout, lineterminator="\n").writerows(shown)


def write_test_rows(path: Path, actual: Sequence[float], predicted: Sequence[float]) -> None:
    write_csv(path, [("actual", "predicted"), *zip(actual, predicted, strict=True)])


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print("kotree: warning:", printable(warning), file=sys.stderr)
