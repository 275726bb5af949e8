"""A column by hour of the day and by day of the week."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from assessment.characterize.distributions import distribution
from assessment.characterize.grid import Grid
from specs.arrays import Floats, Ints

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_FIRST_MONDAY = 4 * DAY


@dataclass(frozen=True)
class Slot:
    label: str
    count: int
    mean: float
    p25: float
    p75: float


def profiles(grid: Grid, zone: tzinfo | None) -> tuple[list[Slot], list[Slot]]:
    """Daily and weekly; each is empty unless the times cover one. No zone means no calendar."""
    times, values = grid.measured_at[grid.known], grid.values[grid.known]
    weekdays = [f"day {day}" for day in range(1, 8)]
    if zone:
        instants = pd.to_datetime(times.astype(np.int64), unit="s", utc=True)
        local = instants.tz_convert(zone).tz_localize(None).to_numpy().astype("datetime64[s]")
        times, weekdays = local.astype(np.float64) - _FIRST_MONDAY, list(_WEEKDAYS)
    span = len(grid.values) * grid.step
    daily, weekly = [], []
    if span > DAY - HOUR and grid.step < DAY:
        hours = [f"{hour:02}:00" for hour in range(24)]
        daily = _slots(hours, (times % DAY // HOUR).astype(np.int64), values)
    if span > WEEK - DAY / 2 and grid.step < WEEK:
        weekly = _slots(weekdays, (times % WEEK // DAY).astype(np.int64), values)
    return daily, weekly


def _slots(labels: list[str], places: Ints, values: Floats) -> list[Slot]:
    spreads = (distribution(values[places == place]) for place in range(len(labels)))
    return [
        Slot(label, spread.count, spread.mean, spread.p25, spread.p75)
        for label, spread in zip(labels, spreads, strict=True)
    ]
