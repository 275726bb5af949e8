"""`kotree forecast train|evaluate|predict cores`."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from assessment.forecast import cores
from assessment.forecast.cores import CoresModel, Reading, fbca
from kotree_cli.commands.forecast.cores_scores import (
    choices_text,
    comparison_document,
    comparison_text,
    definitions_text,
    examples_document,
    examples_text,
    scores_text,
)
from kotree_cli.commands.forecast.per_job import show_predicted, warn, write_test_rows
from kotree_cli.commands.forecast.saved import load_saved, save
from kotree_cli.report_files import ReportFiles
from kotree_cli.text import print_json
from specs import InputError, read_table
from specs.arrays import Floats
from specs.errors import printable, quoted

OPTIONS = ("target", "features", "cores", "time", "speedup", "program", "probes", "tolerance")

_MOST_RANKED = 30


def train(
    *,
    data: Path,
    out: Path,
    all_inputs: bool = False,
    seed: int = 1,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Fits a model to all of `data`, and saves it as `out`. `options` say how to read the table."""
    trained = cores.train(read_table(data), _reading(**options), seed=seed, all_inputs=all_inputs)
    save(trained.model.save, out)
    examples, card = trained.examples, trained.model.card
    members = card.settings["members"]
    warn(examples.warnings)
    if as_json:
        print_json(
            examples_document(examples)
            | {"model": str(out), "method": card.method, "selected": card.inputs}
            | {"members": members, "validation": card.validation}
        )
        return
    print(examples_text(examples), choices_text(examples.names, card.inputs, members), sep="\n")
    print("\nOn 30% held out:", scores_text({card.method: trained.validation}), sep="\n")
    print(f"\n{definitions_text(examples)}")
    if examples.program in card.inputs:
        print(
            printable(
                f"For other programs, name the inputs besides {examples.program} with --features."
            )
        )
    print(printable(f"Saved {out}, fitted to all the configurations."))


def evaluate(
    *,
    data: Path,
    model: Path | None = None,
    predictions: Path | None = None,
    report: ReportFiles | None = None,
    all_inputs: bool = False,
    seed: int = 1,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Scores the ensemble and its rivals on two splits of `data`, or a saved `model` on all of it.

    `predictions` gets the test rows of the random split, as CSV.
    """
    reading = _reading(**options)
    if model:
        _evaluate_saved(
            load_saved(model, "cores", CoresModel), data, reading, predictions, report, as_json
        )
        return
    result = cores.evaluate(read_table(data), reading, seed=seed, all_inputs=all_inputs)
    default = result.comparisons[0]
    warn(result.examples.warnings)
    if predictions:
        write_test_rows(predictions, _whole(default.actual), _whole(default.predicted))
    ranking = list(islice(fbca.ranking(result.examples), _MOST_RANKED))
    if report:
        from kotree_cli.reports.evaluations.cores import cores_page

        report.write(cores_page(data.name, result, ranking))
    if as_json:
        print_json(
            examples_document(result.examples)
            | {"method": "ensemble", **asdict(default.scores["ensemble"])}
            | {"selected": default.selected, "paper_accuracy": cores.PAPER_ACCURACY}
            | {"comparisons": list(map(comparison_document, result.comparisons))}
            | {"ranking": ranking, "skipped": result.skipped}
        )
        return
    print(examples_text(result.examples), *map(comparison_text, result.comparisons), sep="\n\n")
    print("", *map(printable, result.skipped), definitions_text(result.examples), sep="\n")
    print(
        f"The paper has an accuracy of {cores.PAPER_ACCURACY:.0%}, on a random split of its runs."
    )


def predict(*, data: Path, model: Path, out: Path | None = None, as_json: bool = False) -> None:
    """Gives a core count to each row of `data` or, if they are probe runs, each configuration."""
    loaded = load_saved(model, "cores", CoresModel)
    advice = cores.advise(loaded, read_table(data))
    warn(advice.warnings)
    columns, counts = advice.columns, _whole(advice.predicted)
    show_predicted(loaded.card, columns, counts, out=out, as_json=as_json, columns=columns)


def _evaluate_saved(
    model: CoresModel,
    data: Path,
    reading: Reading,
    predictions: Path | None,
    report: ReportFiles | None,
    as_json: bool,
) -> None:
    trial = cores.try_out(model, read_table(data), reading)
    warn(trial.examples.warnings)
    if predictions:
        write_test_rows(predictions, _whole(trial.examples.labels), _whole(trial.predicted))
    if report:
        from kotree_cli.reports.evaluations.cores import saved_cores_page

        report.write(saved_cores_page(data.name, trial.examples, trial.score, trial.predicted))
    if as_json:
        print_json(
            examples_document(trial.examples) | {"method": model.card.method, **asdict(trial.score)}
        )
        return
    scores = scores_text({"saved model": trial.score})
    print(examples_text(trial.examples), scores, definitions_text(trial.examples), sep="\n\n")


def _reading(
    probes: Sequence[str] | None = None, tolerance: str | None = None, **columns: Any
) -> Reading:
    return Reading(
        probes=None if probes is None else _probes(probes),
        tolerance=None if tolerance is None else _tolerance(tolerance),
        **columns,
    )


def _probes(words: Sequence[str]) -> list[int]:
    if list(words) == ["none"]:
        return []
    if wrong := [word for word in words if not word.isdecimal() or len(word) > 7]:
        raise InputError(
            f"--probes takes core counts such as 1,2,4, or none, not {quoted(wrong[0])}"
        )
    return list(map(int, words))


def _tolerance(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share < 1:
        raise InputError(f"--tolerance takes a share below 1, as 5% or 0.05, not {quoted(text)}")
    return share


def _whole(counts: Floats) -> list[int]:
    return list(map(int, counts))
