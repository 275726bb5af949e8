"""What `kotree forecast train|evaluate wait` prints."""

from typing import Any

from assessment.forecast.wait import CLASS_NAMES
from kotree_cli import text
from kotree_cli.text import tabulated
from specs.errors import printable

_USES = {"fit": "jobs to fit", "validation": "to validate", "test": "to test"}
Document = dict[str, Any]


def show(summary: Document, as_json: bool) -> None:
    if as_json:
        text.print_json(summary)
        return
    rows, method = summary["rows"], summary["method"]
    if method in summary["methods"]:
        parts = ", then ".join(f"{rows[part]:,} {use}" for part, use in _USES.items() if rows[part])
        default = f"{method}, fitted to the validation jobs too"
    else:
        parts, default = (
            f"{text.counted(rows['test'], 'job')} to test",
            f"the saved one, {method}",
        )
    print(f"The wait in five classes: {parts}.")
    print(_scores(summary))
    print(f"The default model is {default}.")
    if "confusion" in summary:
        print("Of the test jobs in each class, the share that it put in each:")
        print(_confusion(summary["confusion"]))
    if "model" in summary:
        print(printable(f"Saved in {summary['model']}."))


def _scores(summary: Document) -> str:
    is_tested = "test" in summary
    header = ["method", "balanced accuracy: validation", *["test"] * is_tested]
    header += ["plain accuracy", "calibration error", "expected wait off by"]
    rows = []
    for method, parts in summary["methods"].items():
        shown = parts["test" if is_tested else "validation"]
        balanced = [
            f"{parts[part]['balanced_accuracy']:.3f}" if part in parts else "-"
            for part in ("validation", "test")[: 1 + is_tested]
        ]
        errors = f"{shown['calibration_error']:.3f}", text.duration(shown["mean_absolute_error"])
        rows.append((method, *balanced, f"{shown['accuracy']:.3f}", *errors))
    return tabulated(header, rows)


def _confusion(counts: list[list[int]]) -> str:
    rows = [
        (f"{number} {name}", f"{sum(row):,}", *(f"{n / sum(row):.0%}" if n else "-" for n in row))
        for number, (name, row) in enumerate(zip(CLASS_NAMES, counts, strict=True), start=1)
    ]
    return tabulated(("actual", "jobs", *map(str, range(1, len(counts) + 1))), rows)
