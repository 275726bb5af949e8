"""`kotree best`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from kotree_cli import best_setting, flags, text
from kotree_cli.answers import Remarks

_MOST_LISTED = 100


def best(
    top: Annotated[
        int | None,
        Option(metavar="N", min=1, max=_MOST_LISTED, help="Also list the best N settings."),
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Print the best settings found, and how sure we are."""
    from generator import NoBestError
    from generator.store.reader import StudyReader
    from generator.store.trust import count_held
    from generator.views.doubts import read_doubts

    with StudyReader.open(db, study) as stored:
        summary = stored.current_summary()
        try:
            found = summary.found_best()
        except NoBestError as error:
            if not (held := count_held(stored)):
                raise
            waiting = f"{text.counted(held, 'result')} must first be checked by another user"
            raise NoBestError(f"{error}; {waiting}") from error
        spec, ranked = stored.spec, stored.load().top(top) if top else []
        if ranked:
            # An estimate may differ a little after a replay, and the list must start with it.
            found = ranked[0]
        remarks = Remarks.read(stored, found, summary.constant_metrics)
        doubts = read_doubts(stored, found)
        remarks.warnings.extend(best_setting.doubt_sentences(doubts))
    if json:
        listed = {"top": [best_setting.document(each, spec) for each in ranked]} if top else {}
        text.print_json(remarks.document(found, spec) | asdict(doubts) | listed)
    else:
        print(*remarks.lines(found, spec), sep="\n")
        if top:
            print(best_setting.ranking_text(ranked, top, spec))
