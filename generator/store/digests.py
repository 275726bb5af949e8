"""What a study has found, in one small row, so that a reader need not load its model."""

import json
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from generator.engine import StudyEngine
from generator.model.best import Best, NoBestError
from generator.progress import Estimate, Mark, Progress
from generator.store.schema import digests
from specs.space import Value


@dataclass(frozen=True)
class Digest:
    progress: Progress
    best: Best | None
    why_no_best: str
    pressed_bounds: dict[str, Value]
    open_jobs: int

    @classmethod
    def of(cls, study: StudyEngine, progress: Progress) -> Self:
        """Notes the study's estimate in `progress`."""
        try:
            best, why_no_best = study.best(), ""
            progress.note_estimate(best)
        except NoBestError as error:
            best, why_no_best = None, str(error)
        return cls(progress, best, why_no_best, study.pressed_bounds(), study.open_jobs)


def save(connection: sa.Connection, study_id: int, fingerprint: str, digest: Digest) -> None:
    row = {"fingerprint": fingerprint, "content": json.dumps(digest, default=vars)}
    if not connection.execute(digests.update().where(digests.c.study_id == study_id), row).rowcount:
        connection.execute(digests.insert(), row | {"study_id": study_id})


def load(connection: sa.Connection, study_id: int, fingerprint: str) -> Digest | None:
    """None if it was made under another spec, or while other hosts counted."""
    fitting = digests.c.study_id == study_id, digests.c.fingerprint == fingerprint
    content = connection.scalar(sa.select(digests.c.content).where(*fitting))
    if content is None:
        return None
    fields = json.loads(content)
    progress = Progress(**fields["progress"])
    progress.marks = [Mark(*mark) for mark in progress.marks]
    progress.estimates = [Estimate(*estimate) for estimate in progress.estimates]
    if best := fields["best"]:
        best = Best(**best | {"interval": best["interval"] and tuple(best["interval"])})
    return Digest(**fields | {"progress": progress, "best": best})
