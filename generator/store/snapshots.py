"""A study's model as saved arrays. It is a cache: one that does not fit is passed over."""

import logging
import tempfile
import zipfile
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from generator.store.schema import snapshots

if TYPE_CHECKING:
    from generator.engine import StudyEngine

FORMAT = 12
_PART_BYTES = 8 * 2**20
_log = logging.getLogger(__name__)


def save(
    connection: sa.Connection, study_id: int, fingerprint: str, engine: "StudyEngine", outcomes: int
) -> None:
    connection.execute(snapshots.delete().where(snapshots.c.study_id == study_id))
    with tempfile.TemporaryFile() as file:
        np.savez(file, allow_pickle=False, outcomes=outcomes, **engine.state())
        file.seek(0)
        for part, data in enumerate(iter(lambda: file.read(_PART_BYTES), b"")):
            row = {
                "study_id": study_id,
                "part": part,
                "fingerprint": _of(fingerprint),
                "data": data,
            }
            connection.execute(snapshots.insert(), row)


def load(
    connection: sa.Connection, study_id: int, fingerprint: str, engine: "StudyEngine"
) -> int | None:
    """Restores `engine` and returns how many outcomes it covers. On None, discard `engine`."""
    query = (
        sa.select(snapshots.c.data)
        .where(snapshots.c.study_id == study_id, snapshots.c.fingerprint == _of(fingerprint))
        .order_by(snapshots.c.part)
        .execution_options(yield_per=1)
    )
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(connection.scalars(query))
            if not file.tell():
                return None
            file.seek(0)
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                engine.restore(arrays)
                return int(arrays["outcomes"])
    except sa.exc.SQLAlchemyError:
        raise
    except Exception as error:  # noqa: BLE001 (a damaged archive can fail in any way)
        _log.warning("the snapshot cannot be used (%s); replaying all results instead", error)
        return None


def _of(fingerprint: str) -> str:
    return f"{FORMAT} {fingerprint}"
