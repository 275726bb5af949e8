"""`kotree resume`."""

from kotree_cli import flags


def resume(db: flags.Db = flags.DEFAULT_DB, study: flags.WhichStudy = None) -> None:
    """Let a paused study make jobs again.

    It may have been paused by kotree pause, or have paused itself.
    """
    from generator.store import controls
    from generator.store.reader import StudyReader

    with StudyReader.open(db, study) as stored:
        controls.refuse_if_closed(stored)
        before = controls.read(stored)
        controls.resume(stored)
    paused = before.paused or before.alarm
    print(f"The study {stored.name} {'resumes at its next tick' if paused else 'was not paused'}.")
