"""Examples from scaling runs, in which each configuration ran on several core counts."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from assessment.forecast.cores.curves import Curves, combined, find_settings
from assessment.forecast.cores.examples import FEWEST_EXAMPLES, Examples, Reading, number_programs
from assessment.forecast.cores.layout import Layout, find_layout, find_program
from assessment.forecast.splits import row_groups
from assessment.telemetry.columns import (
    MOST_COLUMNS,
    lookalikes,
    read_columns,
    read_words,
    sounds_measured,
    spelled,
)
from specs import InputError, Table
from specs.arrays import Bools, Floats
from specs.tables import fold

_TOLERANCE, _MOST_REPEATS = 0.05, 20
_PROBE = re.compile(r"(?:time|speedup)_([0-9]{1,7})")
# Even where one value stands for the whole series, it was computed from the runs.
_FROM_THE_RUNS = re.compile(r"(?:parallel|serial)_frac(?:tion)?|efficiency|(?:best|optimal)_.*")
_MEASURED = "it is known only after a run"


class ScalingRuns:
    """A table's runs, gathered by configuration."""

    def __init__(
        self, table: Table, reading: Reading, settings: Sequence[str] | None = None
    ) -> None:
        """`settings` are the columns that tell configurations apart, if they are known."""
        self.reading = reading
        self.layout = layout = find_layout(
            table, cores=reading.cores, time=reading.time, speedup=reading.speedup
        )
        counts, times = layout.counts(table), layout.times(table)
        ran = np.isfinite(counts + times)
        if not ran.any():
            raise InputError(f"{table.source} has no run with a core count and {layout.measure}")
        self.warnings = []
        if not ran.all():
            what = f"a core count and a positive {layout.measure}"
            self.warnings.append(f"Runs without {what} are passed over: {(~ran).sum():,}.")
        table, counts, times = table.where(ran), counts[ran], times[ran]
        self.left_out: dict[str, str] = {}
        if settings is None:
            settings, self.left_out = _settings(table, layout, counts, reading.features or ())
        self.settings = list(settings)
        columns = [_codes(table, name) for name in settings]
        configurations = combined(
            [np.zeros(len(table), np.int64), *(row_groups(c[:, None]) for c in columns)]
        )
        is_first = np.zeros(len(table), bool)
        is_first[np.unique(configurations, return_index=True)[1]] = True
        self.table = table.where(is_first)  # a row for each configuration
        self.curves = Curves.gather(configurations, counts, times)
        self._repeats = np.zeros(self.curves.times.shape, np.int64)
        np.add.at(self._repeats, (configurations, np.searchsorted(self.curves.counts, counts)), 1)

    def has_repeats(self) -> bool:
        return bool(self._repeats.max() > 1)

    def is_a_sweep(self) -> bool:
        """Whether configurations went through the counts evenly, as no table of answers does."""
        lengths, most = self.curves.lengths(), self._repeats.max(axis=1)
        is_even = (self._repeats.sum(axis=1) == lengths * most) & (most <= _MOST_REPEATS)
        is_long = lengths > max(3, len(self.curves.counts) / 2)
        return bool(
            np.sum(is_even & is_long) >= FEWEST_EXAMPLES or np.mean(is_even & (lengths > 1)) > 0.75
        )

    def examples(self) -> Examples:
        reading, layout = self.reading, self.layout
        tolerance = _TOLERANCE if reading.tolerance is None else reading.tolerance
        program = find_program(self.table, reading.program)
        is_usable, warnings = self._usable(program)
        table, curves = self.table.where(is_usable), self.curves.rows(is_usable)
        named = [
            name
            for name in reading.features or ()
            if table.find(name) or not _PROBE.fullmatch(name)
        ]
        named = spelled(table, named)
        columns, levels, left_out = read_columns(
            table, named if reading.features else self.settings, named
        )
        probes = self._probes(curves)
        probed = curves.probe(probes, has_times=not layout.is_speedup)
        if unknown := [n for n in reading.features or () if n not in probed and not table.find(n)]:
            raise InputError(
                f"the probes give no {unknown[0]}, only: {', '.join(probed) or 'nothing'}"
            )
        if reading.features and reading.probes is None:
            probed = {name: values for name, values in probed.items() if name in reading.features}
        columns = {
            name: values for name, values in columns.items() if name not in left_out
        } | probed

        others = [_codes(table, name) for name in self.settings if name != program]
        copies = row_groups(np.column_stack([curves.times, *others]))
        if duplicates := len(copies) - 1 - copies.max():
            warnings.append(
                f"Configurations that copy another's measurements stay "
                f"on its side of every split: {duplicates:,}."
            )
        names = read_words(table, program) if program else [""] * len(table)
        return Examples(
            table=table,
            target="cores",
            names=list(columns),
            levels={name: words for name, words in levels.items() if name in columns},
            inputs=np.reshape(list(columns.values()), (len(columns), len(table))).T,
            labels=curves.labels(tolerance),
            copies=copies,
            program=program,
            programs=number_programs(names, copies),
            left_out=self.left_out | left_out,
            warnings=list(dict.fromkeys(self.warnings + warnings + lookalikes(levels))),
            curves=curves,
            reading=Reading(
                cores=layout.cores[0] if len(layout.cores) == 1 else None,
                time=None if layout.is_speedup else layout.measure,
                speedup=layout.measure if layout.is_speedup else None,
                probes=probes if probed else [],
                tolerance=tolerance,
            ),
            settings=self.settings,
        )

    def _usable(self, program: str | None) -> tuple[Bools, list[str]]:
        warnings = []
        is_single, has_failed = self.curves.lengths() < 2, self.curves.impossible()
        if is_single.all():
            raise InputError(
                f"{self.table.source}: no configuration ran on two core counts. If a column "
                "already holds the best count, name it with --target"
            )
        if is_single.any():
            # A slip in one cell of a setting looks just like this.
            levels = read_columns(self.table, self.settings, ())[1]
            first = self.table.error(
                int(is_single.argmax()), self.layout.cores[0], "no other count"
            )
            warnings += lookalikes(levels)
            warnings.append(
                f"Configurations run on one core count only are passed over: {is_single.sum():,}. "
                f"The first is at {first}."
            )
        if program:
            names = read_words(self.table, program)
            failures, totals = Counter(np.compress(has_failed, names).tolist()), Counter(names)
            if failed := [name for name in failures if 2 * failures[name] > totals[name]]:
                has_failed |= np.isin(names, failed)
                warnings.append(
                    f"These series are mostly failed runs, and are dropped whole: "
                    f"{', '.join(failed[:12])}."
                )
        if has_failed.any():
            warnings.append(
                "Configurations dropped as failed, for a speed-up of over twice the cores in "
                f"them or in most of their series: {has_failed.sum():,}."
            )
        if (is_single | has_failed).all():
            raise InputError(
                f"{self.table.source}: every series has a speed-up of over twice the cores. "
                f"Check whether {self.layout.measure} goes with --time or with --speedup"
            )
        return ~(is_single | has_failed), warnings

    def _probes(self, curves: Curves) -> list[int]:
        probes, features = self.reading.probes, self.reading.features
        if probes is None and features:
            found = (_PROBE.fullmatch(name) for name in features if not self.table.find(name))
            named = [int(match[1]) for match in found if match]
            probes = [*curves.default_probes()[:1], *named] if named else []
        if probes is None:
            return curves.default_probes()
        if absent := [count for count in probes if count not in curves.counts]:
            raise InputError(f"{self.table.source} has no run on {absent[0]} cores to probe with")
        return sorted(set(probes))


def _settings(
    table: Table, layout: Layout, counts: Floats, features: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The columns that are known before a run, and why the others are left out."""
    others = [name for name in table.columns if name not in (*layout.cores, layout.measure)]
    if len(others) > MOST_COLUMNS:
        raise InputError(f"{table.source}: scaling runs may have up to {MOST_COLUMNS} columns")
    named = [found for name in features if (found := table.find(name))]
    candidates = {
        name: _codes(table, name)
        for name in others
        if name in named or not _FROM_THE_RUNS.fullmatch(fold(name))
    }
    settings = find_settings(
        {n: codes for n, codes in candidates.items() if n in named or not sounds_measured(n)},
        counts,
    )
    if wrong := [name for name in named if name not in settings]:
        raise InputError(
            f"{table.source}: {wrong[0]} changes with the core count, so it is not known "
            "beforehand. For the times of a few small runs, give --probes"
        )
    return settings, {name: _MEASURED for name in others if name not in settings}


def _codes(table: Table, name: str) -> Floats:
    """Equal for equal cells, whether they are numbers or words."""
    try:
        return table.numbers(name, allow_missing=True)
    except InputError:
        return np.unique(read_words(table, name), return_inverse=True)[1].astype(np.float64)
