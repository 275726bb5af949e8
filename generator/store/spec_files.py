"""Which stored study each spec file stands for."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from generator.store import controls, notes
from generator.store.continuing import spec_to_continue
from generator.store.database import Database, StoreError
from generator.store.notes import Note
from generator.store.reader import StudyReader
from generator.store.schema import studies
from generator.store.spec_changes import is_same_study
from generator.store.writer import StudyWriter
from specs import InputError, KotreeError, Spec

_SETTLING_SECONDS = 1
_log = logging.getLogger(__name__)


class _Stored(NamedTuple):
    text: str
    app: str | None  # with `file`, what a daemon last ran under this name by default
    file: str | None


class SpecFiles:
    """The spec files of one daemon, with their studies in the database at `address`.

    Unless `names` has one for each file, a study is named after its app, or after its file if
    several specs are for that app. It keeps that name, whichever specs come and go later.
    `options` are those of `StudyWriter.claim`.
    """

    def __init__(
        self, paths: Sequence[Path], address: str, names: Sequence[str] | None, **options: Any
    ) -> None:
        if names and len(names) != len(paths):
            raise InputError(
                f"give --study once for each spec, in their order: {len(paths)} times, "
                f"and not {len(names)}"
            )
        for path, count in Counter(path.resolve() for path in paths).items():
            if count > 1:
                raise InputError(f"{path} is given {count} times; to weigh a study, use @share")
        self.paths, self._address, self._options = paths, address, options
        self._given = {path: name for path, name in zip(paths, names or (), strict=False) if name}
        self._names = dict(self._given)
        _check_distinct(self._names)
        self._specs: dict[Path, Spec] = {}
        self._shares: dict[Path, tuple[object, float]] = {}  # with the file's version
        errors = []
        for path in paths:
            try:
                self.load(path)
            except InputError as error:
                errors.append(error)
        if not self._specs:
            raise errors[0]
        with suppress(StoreError):
            self._find_names()

    def load(self, path: Path) -> Spec:
        """Reads the file as it is now."""
        self._specs[path] = spec_to_continue(path, self._address, self._names.get(path))
        return self._specs[path]

    def share(self, path: Path) -> float:
        """The file's `@share` as it is now, or as it was when the file could last be read."""
        seen, share = self._shares.get(path, (None, self._specs[path].share))
        try:
            status = path.stat()
        except OSError:
            return share
        version = status.st_mtime_ns, status.st_size, status.st_ino
        # A file that was written this moment may be only half there.
        if version == seen or abs(time.time() - status.st_mtime) < _SETTLING_SECONDS:
            return share
        try:
            spec = spec_to_continue(path, self._address, self._names.get(path))
        except InputError as error:
            _log.warning("its share stays %g: %s", share, str(error).partition("\n")[0])
        else:
            if spec.share != share:
                _log.info("its share is now %g, and was %g", spec.share, share)
            if not is_same_study(self._specs[path].text, spec.text):
                _log.info("edits of %s, apart from @share, take effect at the next start", path)
            share = spec.share
        self._shares[path] = version, share
        return share

    def label(self, path: Path) -> str:
        """The study's name, or the file's until that is known."""
        return self._names.get(path, path.name)

    def claim(self, path: Path, *, create: bool) -> StudyWriter:
        """Opens the study for writing, with the spec that was last loaded."""
        if path not in self._names:
            self._find_names()
        spec, name = self._specs[path], self._names[path]
        store = StudyWriter.claim(self._address, spec, name, create=create, **self._options)
        if create and path not in self._given:
            try:
                with store.database.transaction(write=True) as connection:
                    notes.write(connection, store.id, Note.SPEC_FILE, [spec.application, path.name])
            except StoreError:
                store.close()
                raise
        return store

    def report(self, path: Path, trouble: str) -> None:
        """Leaves word for `status --check`, if the study exists and nobody else is running it."""
        with suppress(KotreeError):
            noted = (name for name, s in _read(self._address).items() if s.file == path.name)
            if name := self._names.get(path) or next(noted, None):
                with StudyReader.open(self._address, name) as stored:
                    if not stored.database.is_locked(name):
                        controls.write(stored, trouble=trouble)

    def _find_names(self) -> None:
        stored, names = _read(self._address), dict(self._names)
        apps = Counter(spec.application for spec in self._specs.values())
        # A file that cannot be read may be for any app.
        all_are_read = len(self._specs) == len(self.paths)
        for path, spec in self._specs.items():
            if path not in names and (name := _earlier_name(stored, path, spec)):
                names[path] = name
        new = {path: spec for path, spec in self._specs.items() if path not in names}
        for path, spec in new.items():
            app = spec.application
            is_alone = apps[app] == 1 and (all_are_read or app not in stored)
            is_renamed = app in stored and is_same_study(stored[app].text, spec.text)
            if is_alone or (is_renamed and app not in names.values()):
                names[path] = app
        for path, spec in new.items():
            app = spec.application
            is_unclaimed = app in stored and not stored[app].file and app not in names.values()
            if path not in names and is_unclaimed and path.stem not in stored:
                raise InputError(
                    f"it is not clear whether {path} continues the study '{app}' or starts "
                    "another; give --study NAME once for each spec, in their order"
                )
            names.setdefault(path, path.stem)
        _check_distinct(names)
        self._names = names


def default_name(path: Path, address: str, spec: Spec) -> str:
    """The study that a daemon has run from this file, or else the one named after the app."""
    return _earlier_name(_read(address), path, spec) or spec.application


def _earlier_name(stored: dict[str, _Stored], path: Path, spec: Spec) -> str | None:
    source = spec.application, path.name
    return next((name for name, s in stored.items() if (s.app, s.file) == source), None)


def _read(address: str) -> dict[str, _Stored]:
    try:
        database = Database(address, create=False)
    except StoreError:
        raise
    except InputError:
        return {}  # there is none yet, or else `claim` will say what is wrong with it
    with closing(database), database.transaction() as connection:
        rows = connection.execute(sa.select(*studies.c["id", "name", "spec"])).all()
        return {
            name: _Stored(text, *notes.read(connection, study, Note.SPEC_FILE) or (None, None))
            for study, name, text in rows
        }


def _check_distinct(names: dict[Path, str]) -> None:
    for name, count in Counter(names.values()).items():
        if count > 1:
            paths = " and ".join(str(path) for path in names if names[path] == name)
            raise InputError(
                f"{paths} would be one study, '{name}'; rename a file, or give each spec a "
                "--study NAME of its own, in their order"
            )
