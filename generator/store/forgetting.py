"""`kotree forget`: results that stay in the store, and are left out of the model."""

from typing import NamedTuple

import sqlalchemy as sa

from generator.store import controls, notes, spec_history, versions
from generator.store.notes import Note
from generator.store.reader import Forgetting, StudyReader
from generator.store.schema import revisions
from specs import InputError

FAILED, BEFORE_EDIT = "failed", "before-edit"


class Edit(NamedTuple):
    first_job: int  # that was made after it
    changes: list[str]


def edits(stored: StudyReader) -> list[Edit]:
    """Those that changed more than the spec's comments, oldest first."""
    query = sa.select(revisions.c.first_job, revisions.c.changes).order_by(revisions.c.number)
    with stored.database.transaction() as connection:
        rows = connection.execute(query.where(revisions.c.study_id == stored.id))
        return [Edit(first_job, changes.splitlines()) for first_job, changes in rows if changes]


def failures(stored: StudyReader) -> list[Forgetting]:
    """The jobs that have failed or been set aside so far."""
    outcomes = stored.outcome_count()
    return [Forgetting(FAILED, 0, _next_job(stored), outcomes)]


def before(edit: Edit) -> list[Forgetting]:
    return [Forgetting(BEFORE_EDIT, 0, edit.first_job)]


def version_label(name: str) -> str:
    return f"version {name}"


def of_version(stored: StudyReader, name: str) -> list[Forgetting]:
    """What that version gave, or will. A result that names none goes by when its job was made."""
    now = controls.read(stored)
    with stored.database.transaction() as connection:
        spans = notes.read(connection, stored.id, Note.VERSIONS)
    if now.app_version is not None:
        spans.append((now.app_version, now.version_first_job, _next_job(stored)))
    spans += [(versions.name(version), 0, 0) for version in versions.of_results(stored)]
    if not spans:
        raise InputError(
            f"the study '{stored.name}' knows no versions, which only a BOINC project or a fleet "
            "of your own reports; after an edit of the spec, use --before-edit"
        )
    if name not in (known := dict.fromkeys(each for each, *_ in spans)):
        raise InputError(f"the study has had no version {name}, only {', '.join(known)}")
    label, version = version_label(name), versions.number(name)
    return [
        Forgetting(label, start, end, None, version) for each, start, end in spans if each == name
    ]


def forget(stored: StudyReader, added: list[Forgetting]) -> int:
    """Returns how many more jobs are forgotten now. If none would ever be, nothing changes."""
    count = stored.count_jobs(stored.is_forgotten(added), ~stored.is_forgotten())
    retired = {None, versions.UNKNOWN, *(each.version for each in stored.forgettings)}
    if count or any(each.version not in retired for each in added):
        _change(stored, added=added)
    return count


def undo(stored: StudyReader, label: str) -> int:
    """Takes back every forgetting of that kind. Returns how many jobs count again."""
    if all(each.label != label for each in stored.forgettings):
        raise InputError(f"nothing was forgotten with --{label}")
    kept = [each for each in stored.forgettings if each.label != label]
    count = stored.count_jobs(stored.is_forgotten(), ~stored.is_forgotten(kept))
    _change(stored, added=[], removed=label)
    return count


def _change(stored: StudyReader, added: list[Forgetting], removed: str | None = None) -> None:
    with stored.database.transaction(write=True) as connection:
        # This comes first, since it locks the study's row against another such change.
        controls.next_epoch(connection, stored.id)
        in_force = (Forgetting(*each) for each in notes.read(connection, stored.id, Note.FORGOTTEN))
        kept = [each for each in in_force if each.label != removed]
        notes.write(connection, stored.id, Note.FORGOTTEN, [*kept, *added])
        notes.write(connection, stored.id, Note.UNITS, [])


def _next_job(stored: StudyReader) -> int:
    with stored.database.transaction() as connection:
        return spec_history.next_job(connection, stored.id)
