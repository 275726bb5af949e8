"""The columns in which nvidia-smi and sysstat say which device a row is about."""

import re

from specs import Table

_OF_NVIDIA = re.compile(r"(?:utilization|power|memory|temperature|clocks|fan)\.[a-z]")
_GPU_LABELS = ("index", "uuid", "pci.bus_id", "serial", "name")
_SYSSTAT_LABELS = ("CPU", "DEV", "IFACE", "INTR", "FILESYSTEM", "MOUNTPOINT", "TTY", "hostname")


def label_columns(table: Table) -> list[str]:
    """Those that measure nothing, though they may hold numbers."""
    others = ["interval"] if _is_sysstat(table) else []
    return [name for name in table.columns if name in (*_device_labels(table), *others)]


def device_column(table: Table) -> str | None:
    """The column that tells the devices apart, if the table has rows of several."""
    for name in _device_labels(table):
        # An index that differs in every row only numbers them.
        if name in table.columns and 1 < len(set(table.text(name))) < len(table):
            return name
    return None


def _device_labels(table: Table) -> tuple[str, ...]:
    if _is_sysstat(table):
        return _SYSSTAT_LABELS
    return _GPU_LABELS if any(map(_OF_NVIDIA.match, table.columns)) else ()


def _is_sysstat(table: Table) -> bool:
    names = set(table.columns)
    return {"hostname", "interval", "timestamp"} <= names or {"CPU", "%idle"} <= names
