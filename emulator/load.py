"""An emulated fleet's own load, as telemetry."""

import numpy as np

from assessment.forecast import Outlook, SeriesModel
from specs import InputError
from specs.arrays import Floats
from specs.tables import parse_table

WATTS_PER_BUSY_CORE = 25
COLUMNS = ("timestamp", "busy", "watts")
_OF_KIND = {"cpu": "busy", "power": "watts"}
# A midnight, so that the emulated day is the day that a model sees.
_START = 20_000 * 86400
_EXTRA_ROWS = 200


class Load:
    """`busy` is the percentage of all cores at work, and `watts` what our jobs make them draw."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._times, self._busy_cores = [0.0], [0]

    def note(self, time: float, busy_cores: int) -> None:
        self._times.append(time)
        self._busy_cores.append(busy_cores)

    def now(self) -> float:
        return self._times[-1]

    def columns(self, times: Floats | None = None) -> dict[str, Floats]:
        """At those times, or else at each tick. Before the start, the fleet was idle."""
        times = np.array(self._times) if times is None else times
        cores = np.interp(times, self._times, self._busy_cores)
        values = _START + times, 100 * cores / self._cores, WATTS_PER_BUSY_CORE * cores
        return dict(zip(COLUMNS, values, strict=True))

    def csv(self) -> str:
        return _as_csv(self.columns())

    def outlook(self, model: SeriesModel) -> Outlook:
        """The model's forecast. One trained elsewhere gets our power or CPU use as its target."""
        card = model.card
        own = self.columns(self.now() - model.step * np.arange(model.window + _EXTRA_ROWS)[::-1])
        own.setdefault(card.target, own[_OF_KIND[card.kind]])
        own.setdefault(card.settings["time"], own["timestamp"])
        if lacking := [name for name in card.inputs if name not in own]:
            raise InputError(f"the emulator has busy and watts, but no {lacking[0]}")
        return model.outlook(parse_table(_as_csv(own), "the emulator's load"))


def _as_csv(columns: dict[str, Floats]) -> str:
    header = ",".join('"' + name.replace('"', '""') + '"' for name in columns)
    rows = (",".join(f"{x:.13g}" for x in row) for row in zip(*columns.values(), strict=True))
    return "\n".join([header, *rows, ""])
