"""A model that follows live telemetry, and gives every job the same value."""

import logging
import math
import os
import re
import time
from pathlib import Path
from typing import Protocol

import numpy as np

from assessment.forecast import Outlook, SeriesModel
from assessment.forecast.models import TooLittleTelemetryError
from generator.batches import Jobs
from specs import InputError
from specs.arrays import Floats
from specs.errors import quoted
from specs.files import as_text, read_text
from specs.tables import parse_table
from specs.tables.dates import YEAR_2001

_LEAST_END_BYTES, _MOST_END_BYTES = 2**19, 2**24
_WINDOWS_WANTED = 4
_LEAST_PATIENCE, _PATIENCE_STEPS = 900, 5
_LEAST_BETWEEN_READS, _MOST_BETWEEN_READS = 10, 600
_log = logging.getLogger(__name__)


class Source(Protocol):
    def now(self) -> float: ...

    def outlook(self, model: SeriesModel) -> Outlook:
        """Raises `InputError` if the telemetry is missing, unreadable or stale."""


class SeriesForecast:
    """Without usable telemetry, it says so once and gives the model's training mean."""

    def __init__(self, name: str, model: SeriesModel, source: Source | None) -> None:
        self.model, self._name, self._source = model, name, source
        self.outlook: Outlook | None = None
        self._read_at = -math.inf
        self._has_warned = False

    def __call__(self, jobs: Jobs) -> Floats:
        self._refresh()
        return np.full(len(jobs), self.outlook.mean.mean() if self.outlook else self.model.usual)

    def _refresh(self) -> None:
        now = self._source.now() if self._source else 0
        between = min(max(self.model.step, _LEAST_BETWEEN_READS), _MOST_BETWEEN_READS)
        if abs(now - self._read_at) < between:
            return
        self._read_at = now
        try:
            if not self._source:
                raise InputError("its @forecast line has no 'follow FILE'")
            self.outlook = self._source.outlook(self.model)
            if not np.isfinite(self.outlook.mean).all():
                raise InputError("the telemetry gives no finite forecast")
        except InputError as error:
            self.outlook = None
            if not self._has_warned:
                usual = f"{self.model.usual:.6g}, its mean in training"
                _log.warning("%s has no live value, since %s; using %s", self._name, error, usual)
        else:
            if self._has_warned:
                _log.info("%s follows its telemetry again", self._name)
        self._has_warned = self.outlook is None


class LiveFile:
    """A table that something else keeps adding rows to, at either end. Only the ends are read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end_bytes = _LEAST_END_BYTES
        self._newest = self._newest_since = math.nan

    def now(self) -> float:
        return time.time()

    def outlook(self, model: SeriesModel) -> Outlook:
        try:
            written = self._path.stat().st_mtime
            outlook = self._from_its_ends(model)
        except OSError as error:
            raise InputError(f"{self._path} cannot be read: {error.strerror}") from error
        age = self._age(float(outlook.times[0]), written)
        if age > max(_LEAST_PATIENCE, _PATIENCE_STEPS * model.step):
            raise InputError(f"{self._path} is stale, by {age / 60:,.0f} minutes")
        return outlook

    def _age(self, newest: float, written: float) -> float:
        """A file may be written without getting a new row, and its clock may not be ours."""
        now = self.now()
        if newest != self._newest:
            self._newest, self._newest_since = newest, now
        # A date with no zone was read as UTC, but may be local.
        dated = max(newest, newest - time.localtime(now).tm_gmtoff) if newest > YEAR_2001 else now
        return now - min(written, dated, self._newest_since)

    def _from_its_ends(self, model: SeriesModel) -> Outlook:
        while True:
            text, is_cut = self._ends()
            # The last line may be half written.
            text = text[: text.rfind("\n") + 1]
            try:
                return model.outlook(parse_table(text, str(self._path), expect=model.card.inputs))
            except TooLittleTelemetryError as error:
                # Among many machines' rows, the ends may hold too few of this one's.
                is_sparse = error.rows < _WINDOWS_WANTED * model.window
                if not (is_cut and is_sparse and self._end_bytes < _MOST_END_BYTES):
                    raise
                self._end_bytes *= 2
            except InputError as error:
                if is_cut:
                    raise self._with_lines_quoted(error, text) from None
                raise

    def _ends(self) -> tuple[str, bool]:
        """The file's text, and whether its middle is left out."""
        with self._path.open("rb") as file:
            head = file.read(self._end_bytes)
            is_plain = b"\n" in head and b"\0" not in head and not head.startswith(b"\x1f\x8b")
            if not is_plain or file.seek(0, os.SEEK_END) <= 2 * self._end_bytes:
                return read_text(self._path), False
            file.seek(-self._end_bytes, os.SEEK_END)
            ends = head.rpartition(b"\n")[0], file.read().partition(b"\n")[2]
        return as_text(b"\n".join(ends), str(self._path)), True

    def _with_lines_quoted(self, error: InputError, text: str) -> InputError:
        """Without the middle, a line's number is unknown."""
        source, message = str(self._path), str(error)
        place = re.match(rf"{re.escape(source)}, line (\d+)", message)
        if not place:
            return error
        line = text.split("\n")[int(place[1]) - 1]
        return InputError(f"{source}, the line {quoted(line)}{message[place.end() :]}")
