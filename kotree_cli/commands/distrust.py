"""`kotree distrust`."""

from typing import Annotated

from typer import Argument, Option

from kotree_cli import flags, text


def distrust(
    host: Annotated[int, Argument(min=0, max=2**63 - 1, help="BOINC's id of the host.")],
    undo: Annotated[bool, Option("--undo", help="Let its results count again.")] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
) -> None:
    """Stop counting a host's results, past and future.

    Nothing is deleted.
    """
    from generator.store import trust
    from generator.store.reader import StudyReader

    with StudyReader.open(db, study) as stored:
        if undo:
            trust.trust_again(stored, host)
            print(f"The results of host {host} count again.")
        else:
            outcomes = text.counted(trust.distrust(stored, host), "outcome")
            print(f"Withdrew {outcomes} of host {host}. To undo: kotree distrust {host} --undo")
