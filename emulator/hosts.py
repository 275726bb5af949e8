"""Volunteers' computers: from a project's export or table, a CPU list, or the published fit."""

import codecs
import json
import logging
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from lxml import etree

from specs import InputError, Table, limits
from specs.arrays import Batch, Bools, Floats, Ints
from specs.files import read_chunks
from specs.markup import refuse_doctype, xml_parser
from specs.tables import parse_table
from specs.tables.table import line_numbers
from specs.text import to_float

_log = logging.getLogger(__name__)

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
        kept = _is_plausible(speeds, counts)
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
    """Hosts whose speeds follow the published fit. It has no cores, so each gets one."""
    quantiles = (np.arange(10_000) + 0.5) / 10_000
    speeds = 1e9 * np.clip(-np.log1p(-quantiles) / _SPEED_RATE, _SLOWEST, _FASTEST)
    return HostKinds(
        speeds, np.ones_like(speeds), np.full_like(speeds, np.nan), np.ones_like(speeds)
    )


def read_hosts(path: Path) -> HostKinds:
    """A project's host.gz, a dump of its host table, or a list of CPU models."""
    source = str(path)
    chunks = read_chunks(path, limits.HOST_EXPORT_BYTES)
    head = next(chunks, b"")
    encoding = json.detect_encoding(head)
    start = head.decode(encoding, errors="replace")
    if start.lstrip().startswith("<"):
        refuse_doctype(start.partition("<host>")[0], source)
        return _from_export(codecs.iterdecode(chain([head], chunks), encoding, "replace"), source)
    data = bytearray(head)
    for chunk in chunks:
        data += chunk
        if len(data) > limits.FILE_BYTES:
            raise limits.too_large(source, limits.FILE_BYTES)
    return _from_table(parse_table(bytes(data), source, expect=[*_SPEED, *_GFLOPS, *_CORES]))


def _from_export(chunks: Iterable[str], source: str) -> HostKinds:
    def number(host: etree._Element, *tags: str) -> float:
        try:
            return to_float(next(filter(None, map(host.findtext, tags)), "nan"))
        except ValueError:
            return np.nan

    rows = array("d")
    for host in _hosts(chunks, source):
        rows.extend(
            (number(host, "p_fpops"), number(host, "ncpus", "p_ncpus"), number(host, "on_frac"))
        )
    speeds, cores, fractions = np.array(rows).reshape(-1, 3).T
    return HostKinds.plausible(speeds, cores, fractions, np.ones(len(speeds)), source)


def _hosts(chunks: Iterable[str], source: str) -> Iterator[etree._Element]:
    """The <host> elements of an export.

    Exports hold whatever volunteers' computers call themselves, which is not always XML. So each
    host is parsed alone, and cannot spoil those after it.
    """
    parser = xml_parser(recover=True)
    rest = ""
    for chunk in chunks:
        *entries, rest = (rest + chunk.lower()).split("</host>")
        if len(rest) > limits.HOST_BYTES:
            raise InputError(f"{source} is not a BOINC host export: 1 MB of it has no </host>")
        for entry in entries:
            yield etree.fromstring(f"<host>{entry.partition('<host>')[2]}</host>".encode(), parser)
    if "<host>" in rest:
        raise InputError(f"{source} ends in the middle of a host; download it again")


def _from_table(table: Table) -> HostKinds:
    table = table.without_totals()
    speed = table.find(*_GFLOPS, *_SPEED)
    if speed is None:
        raise InputError(f"{table.source} needs a column of speeds, named p_fpops or GFLOPS/core")

    def optional(default: float, *names: str) -> Floats:
        column = table.find(*names)
        return table.numbers(column, allow_missing=True) if column else np.full(len(table), default)

    def share(name: str, default: float) -> Floats:
        shares = optional(default, name)
        if (shares > 1).sum() > len(shares) / 2:
            table.refuse(name, shares > 1, "is not a share from 0 to 1; write 95% as 0.95")
        return shares

    with np.errstate(all="ignore"):
        speeds = table.numbers(speed, allow_missing=True) * (1e9 if table.find(*_GFLOPS) else 1)
        fractions = share("on_frac", np.nan) * share("active_frac", 1)
    counts = np.rint(optional(1, *_COMPUTERS))
    table.refuse(table.find(*_COMPUTERS) or "", counts > 1e10, "is not a number of computers")
    cores = optional(np.nan, *_CORES)
    hosts = HostKinds.plausible(speeds, cores, fractions, counts, table.source)
    is_host = _is_plausible(speeds, counts)
    table.passing_over(~is_host, "no computers, or no plausible speed").reported()
    if uncounted := table.lines[is_host & np.isnan(cores)].tolist():
        where = line_numbers(uncounted)
        _log.warning("%s gives no number of cores on %s, so 1 is assumed", table.source, where)
    return hosts


def _is_plausible(speeds: Floats, counts: Floats) -> Bools:
    return (speeds > _PLAUSIBLE_SPEEDS[0]) & (speeds < _PLAUSIBLE_SPEEDS[1]) & (counts > 0)
