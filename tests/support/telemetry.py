"""Made-up telemetry."""

import numpy as np

from specs.tables import parse_table

START = 1_700_000_000


def csv_text(**columns):
    rows = zip(*columns.values(), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n"


def table_of(**columns):
    return parse_table(csv_text(**columns), "t.csv")


def cluster(rows=600, seed=0):
    """A load that swings every 20 rows, and the power that follows it a row later."""
    noise = np.random.default_rng(seed).normal
    load = 50 + 30 * np.sin(np.arange(rows) * np.pi / 10) + noise(0, 3, rows)
    power = 100 + 2 * np.roll(load, 1) + noise(0, 1, rows)
    return {"time": START + 30 * np.arange(rows), "load": load.round(2), "power_w": power.round(2)}
