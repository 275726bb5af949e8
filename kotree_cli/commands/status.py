"""`kotree status`."""

from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from kotree_cli import flags, text


def status(
    check: Annotated[
        bool,
        Option("--check", help="Print only what needs a person, and exit with 1 if anything does."),
    ] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Count a study's jobs, and say why any did not succeed."""
    from generator.store.reader import StudyReader
    from generator.views.status import read_state, read_status
    from kotree_cli.reports.standing import has_stopped

    if check:
        _check(db, study, json)
        return
    with StudyReader.open(db, study) as stored:
        found, summary, state = read_status(stored), stored.summary(), read_state(stored)
    pressed, constant = summary.pressed_bounds, summary.constant_metrics
    if json:
        text.print_json(asdict(found) | {"pressed_bounds": pressed, "constant_metrics": constant})
    else:
        print(text.status_text(found), *text.constant_warnings(constant), sep="\n")
        if has_stopped(state):
            print("It has stopped: nothing is running it now.")
        print(text.pressed_text(pressed, stored.spec), end="")


def _check(db: str, study: str | None, json: bool) -> None:
    """Prints the problems of one study or of all. Silent if none, since cron mails any output."""
    from generator.store.reader import StudyReader, study_names
    from generator.views.status import read_problems

    problems = []
    for name in [study] if study else study_names(db):
        with StudyReader.open(db, name) as stored:
            problems += [f"{name}: {problem}" for problem in read_problems(stored)]
    if json:
        text.print_json({"ok": not problems, "problems": problems})
    elif problems:
        print("\n".join(problems))
    raise Exit(1 if problems else 0)
