"""`kotree best`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import best_setting, flags, text
from kotree_cli.answers import Choice, Remarks

if TYPE_CHECKING:
    from specs import Spec
    from specs.conditions import Condition

_MOST_LISTED = 100


def best(
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=_MOST_LISTED,
            help="List the best N settings. With several goals, list N spread along the front of "
            "best trade-offs.",
        ),
    ] = None,
    where: Annotated[
        str | None,
        Option(
            metavar="CONDITION",
            help='With several goals, choose among the settings that meet this, such as "error < '
            '0.1".',
        ),
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Print the best settings found, and how sure they are."""
    from generator import NoBestError
    from generator.model.front.choosing import chosen, meeting, overview
    from generator.store.reader import StudyReader
    from generator.store.trust import count_held
    from generator.views.doubts import read_doubts

    with StudyReader.open(db, study) as stored:
        spec = stored.spec
        condition = None if where is None else _condition(spec, where)
        summary = stored.current_summary()
        try:
            found = summary.found_best()
        except NoBestError as error:
            if not (held := count_held(stored)):
                raise
            waiting = f"{text.counted(held, 'result')} must first be checked by another user"
            raise NoBestError(f"{error}; {waiting}") from error
        ranked = stored.load().top(top) if top and not spec.has_front else []
        choice = None
        if condition:
            choice = Choice(meeting(summary.front, spec, condition), found)
            found = chosen(choice.points, spec, condition)
        if ranked:
            # An estimate may differ a little after a replay, and the list must start with it.
            found = ranked[0]
        remarks = Remarks.read(stored, found, summary)
        doubts = read_doubts(stored, found, summary.front)
        remarks.warnings.extend(best_setting.doubt_sentences(doubts))
    if json:
        if top and summary.front:
            ranked = overview(choice.points if choice else summary.front, spec, top)
        listed = {"top": [best_setting.document(each, spec) for each in ranked]} if top else {}
        text.print_json(remarks.document(found, spec, choice) | asdict(doubts) | listed)
    else:
        print(*remarks.lines(found, spec, choice, top), sep="\n")
        if top and ranked:
            print(best_setting.ranking_text(ranked, top, spec))


def _condition(spec: "Spec", written: str) -> "Condition":
    from specs import InputError
    from specs.parser import condition_on

    if not spec.has_front:
        raise InputError("--where chooses from a front; with one goal, write a @constraint")
    return condition_on(spec, written, "--where")
