"""`kotree tell`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument

from kotree_cli import flags, text


def tell(
    file: Annotated[
        Path, Argument(help="A table with the column job and the metrics, or - for standard input.")
    ],
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Learn the results of jobs from kotree ask. Telling one again changes nothing."""
    from generator import State
    from generator.loop import exchange
    from generator.store.reader import StudyReader
    from generator.views import sheets
    from specs import read_table
    from specs.files import read_text
    from specs.tables import parse_table

    # First, since the ask at the other end of a pipe may have yet to make the study.
    piped = read_text(Path("/dev/stdin")) if str(file) == "-" else None
    with StudyReader.open(db, study) as stored:
        columns = sheets.sheet_columns(stored.spec)
        if piped is None:
            table = read_table(file, expect=columns)
        else:
            table = parse_table(piped, "stdin", expect=columns).reported()
        told, study = sheets.read_sheet(stored, table, exchange.FLEET), stored.name
    news = exchange.tell(db, study, told.outcomes)
    states = Counter(news.states.tolist())
    counts = {
        "succeeded": states[State.SUCCEEDED],
        "failed": states[State.FAILED],
        "abandoned": states[State.ABANDONED],
        "known": len(told.outcomes) - len(news),
        "waiting": told.waiting,
    }
    if json:
        text.print_json(counts)
        return
    others = {"abandoned": "lost", "known": "told before", "waiting": "not filled in yet"}
    rest = (f"; {text.counted(counts[k], 'row')} {why}" for k, why in others.items() if counts[k])
    print(
        f"Learned {text.counted(counts['succeeded'], 'result')} and "
        f"{text.counted(counts['failed'], 'failure')}{''.join(rest)}."
    )
