"""`kotree close`."""

from kotree_cli import flags


def close(db: flags.Db = flags.DEFAULT_DB, study: flags.WhichStudy = None) -> None:
    """End a study for good. Jobs on hosts still come in, and its results stay."""
    from generator.store import controls
    from generator.store.reader import StudyReader

    with StudyReader.open(db, study) as stored:
        controls.close(stored)
    print(f"The study {stored.name} is closed.")
