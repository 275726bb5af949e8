"""`kotree best`."""

from dataclasses import asdict

from kotree_cli import flags, text
from kotree_cli.answers import Remarks


def best(
    db: flags.Db = flags.DEFAULT_DB, study: flags.WhichStudy = None, json: flags.Json = False
) -> None:
    """Print the best settings found, and how sure we are."""
    from generator import NoBestError
    from generator.store.reader import StudyReader
    from generator.views.status import count_held

    with StudyReader.open(db, study) as stored:
        summary = stored.current_summary()
        try:
            found = summary.found_best()
        except NoBestError as error:
            if not (held := count_held(stored)):
                raise
            waiting = f"{text.counted(held, 'result')} must first be checked by another user"
            raise NoBestError(f"{error}; {waiting}") from error
        remarks = Remarks.read(stored, found, summary.constant_metrics)
    if json:
        text.print_json(asdict(found) | remarks.document())
    else:
        print(text.best_text(found, stored.spec), *remarks.lines(found, stored.spec), sep="\n")
