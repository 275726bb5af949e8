"""Volunteers' computers: from a project's export or table, a CPU list, or the published fit."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lxml import etree

from specs import Batch, Floats, InputError, Ints, Table, decode, parse_table, read_bytes

# The fit of host speeds that the ComBoS simulator publishes, in GFLOPS.
_SPEED_RATE, _SLOWEST, _FASTEST = 0.1734, 0.07, 117.71
# Hosts report their own figures, and some are nonsense.
_PLAUSIBLE_SPEEDS, _MOST_CORES = (1e6, 1e12), 512
_SPEED = ("p_fpops", "fpops", "speed", "flops", "flops_core")
_GFLOPS = ("GFLOPS/core", "gflops_per_core", "gflops")
_CORES = ("p_ncpus", "ncpus", "cores", "cpus", "Avg. cores/computer")
_COMPUTERS = ("Number of computers", "computers", "count")


@dataclass(frozen=True, eq=False)
class HostKinds(Batch):
    """What a fleet is drawn from. A row stands for `counts` computers."""

    speeds: Floats  # flops a second, of one core
    cores: Floats  # may be a mean
    on_fractions: Floats  # NaN if unknown
    counts: Floats

    @classmethod
    def plausible(
        cls, speeds: Floats, cores: Floats, on_fractions: Floats, counts: Floats, source: str
    ) -> "HostKinds":
        kept = (speeds > _PLAUSIBLE_SPEEDS[0]) & (speeds < _PLAUSIBLE_SPEEDS[1]) & (counts > 0)
        if not kept.any():
            raise InputError(f"{source} has no host with a speed from 1e6 to 1e12 flops a second")
        cores = np.nan_to_num(cores, nan=1).clip(1, _MOST_CORES)
        known = (on_fractions > 0) & (on_fractions <= 1)
        return cls(speeds, cores, np.where(known, on_fractions, np.nan), counts)[kept]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Ints, Floats]:
        """Speeds, cores and on-fractions. Asked for as many as there are, it gives each once."""
        if count == self.counts.sum():
            rows = np.repeat(np.arange(len(self)), self.counts.astype(np.int64))
        else:
            rows = rng.choice(len(self), count, p=self.counts / self.counts.sum())
        cores = np.floor(self.cores[rows] + rng.random(count)).astype(np.int64)
        return self.speeds[rows], cores, self.on_fractions[rows]


def published_hosts() -> HostKinds:
    """The fit gives one speed a host, so each has one core."""
    quantiles = (np.arange(10_000) + 0.5) / 10_000
    speeds = 1e9 * np.clip(-np.log1p(-quantiles) / _SPEED_RATE, _SLOWEST, _FASTEST)
    return HostKinds(
        speeds, np.ones_like(speeds), np.full_like(speeds, np.nan), np.ones_like(speeds)
    )


def read_hosts(path: Path) -> HostKinds:
    """A project's host.gz, a dump of its host table, or a list of CPU models."""
    data = read_bytes(path)
    if decode(data[:400]).lstrip().startswith("<"):
        return _from_export(data, str(path))
    return _from_table(parse_table(decode(data), str(path), expect=[*_SPEED, *_GFLOPS, *_CORES]))


def _from_export(data: bytes, source: str) -> HostKinds:
    def number(host: etree._Element, *tags: str) -> float:
        try:
            return float(next(filter(None, map(host.findtext, tags)), "nan"))
        except ValueError:
            return np.nan

    # Exports hold whatever volunteers' computers call themselves, which is not always XML.
    hosts = etree.iterparse(
        io.BytesIO(data.lstrip()), tag="host", recover=True, resolve_entities=False
    )
    rows = []
    try:
        for _, host in hosts:
            rows.append(
                (number(host, "p_fpops"), number(host, "ncpus", "p_ncpus"), number(host, "on_frac"))
            )
            host.clear()
    except etree.XMLSyntaxError as error:
        raise InputError(f"{source} is not a BOINC host export: {error.msg}") from error
    speeds, cores, fractions = np.array(rows).reshape(-1, 3).T
    return HostKinds.plausible(speeds, cores, fractions, np.ones(len(rows)), source)


def _from_table(table: Table) -> HostKinds:
    speed = table.find(*_GFLOPS, *_SPEED)
    if speed is None:
        raise InputError(f"{table.source} needs a column of speeds, named p_fpops or GFLOPS/core")
    # A CPU list ends with a row of totals.
    table = table.where(np.char.lower(np.array(table.text(table.columns[0]), dtype=str)) != "total")

    def optional(default: float, *names: str) -> Floats:
        column = table.find(*names)
        return table.numbers(column, allow_missing=True) if column else np.full(len(table), default)

    speeds = table.numbers(speed, allow_missing=True) * (1e9 if table.find(*_GFLOPS) else 1)
    fractions = optional(np.nan, "on_frac") * optional(1, "active_frac")
    counts = np.rint(optional(1, *_COMPUTERS))
    return HostKinds.plausible(speeds, optional(1, *_CORES), fractions, counts, table.source)
