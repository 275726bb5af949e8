"""`kotree pause`."""

from kotree_cli import flags


def pause(db: flags.Db = flags.DEFAULT_DB, study: flags.WhichStudy = None) -> None:
    """Stop making jobs. Results are still collected and learned."""
    from generator.store import controls
    from generator.store.reader import StudyReader

    with StudyReader.open(db, study) as stored:
        controls.refuse_if_closed(stored)
        controls.pause(stored)
    print(f"The study {stored.name} is paused from its next tick, until: kotree resume")
