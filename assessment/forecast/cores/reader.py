"""Tells scaling runs from a table that already holds the best counts, and reads either."""

from dataclasses import replace

import numpy as np

from assessment.forecast.cores.curves import MOST_COUNTS
from assessment.forecast.cores.examples import FEWEST_EXAMPLES, Examples, Reading, number_programs
from assessment.forecast.cores.layout import (
    find_program,
    read_counts,
    sounds_like_count,
    sounds_like_speedup,
    sounds_like_time,
)
from assessment.forecast.cores.scaling_runs import ScalingRuns
from assessment.forecast.splits import row_groups
from assessment.telemetry.columns import (
    lookalikes,
    read_columns,
    read_words,
    refuse_no_input,
    refuse_target_as_input,
    rows_with,
    sounds_measured,
    spelled,
)
from specs import InputError, Table
from specs.tables import fold


def read_examples(table: Table, reading: Reading) -> Examples:
    """Enough of them to learn from."""
    examples = read_any_examples(table, reading)
    if (different := len(np.unique(examples.copies))) < FEWEST_EXAMPLES:
        why = "".join(f"\n  {warning}" for warning in examples.warnings)
        raise InputError(
            f"{table.source} gives {different} different configuration{'s' * (different != 1)}, "
            f"and a model needs at least {FEWEST_EXAMPLES}{why}"
        )
    refuse_no_input(table, examples.names, examples.left_out)
    counts, times_best = np.unique(examples.labels, return_counts=True)
    if len(counts) > MOST_COUNTS:
        raise InputError(
            f"{table.source}: {examples.target} has over {MOST_COUNTS} different counts"
        )
    if times_best.max() > 0.95 * len(examples):
        examples.warnings.append(
            f"The best count is {counts[times_best.argmax()]:.0f} in {times_best.max():,} of "
            f"{len(examples):,} configurations, so there is little to learn."
        )
    return examples


def read_any_examples(table: Table, reading: Reading) -> Examples:
    runs = _as_scaling_runs(table, reading)
    return runs.examples() if runs else _read_labelled(table, reading)


def _read_labelled(table: Table, reading: Reading) -> Examples:
    target, *named = spelled(table, [str(reading.target), *(reading.features or ())])
    refuse_target_as_input(target, named)
    if reading.probes or reading.tolerance is not None:
        raise InputError(
            f"--probes and --tolerance are for scaling runs, but {target} holds the best count"
        )
    labels = read_counts(table, target)
    is_known = ~np.isnan(labels)
    if not is_known.any():
        raise InputError(f"{table.source} gives {target} for no row")
    table, warnings = rows_with(table, target, is_known)
    labels = labels[is_known]
    wanted = list(dict.fromkeys(named)) or [name for name in table.columns if name != target]
    columns, levels, left_out = read_columns(table, wanted, named)
    for name, values in columns.items():
        if name not in named and np.array_equal(values, labels):
            left_out[name] = f"it is a copy of {target}"
    names = [name for name in columns if name not in left_out]
    if measured := [name for name in names if name not in named and sounds_measured(name)]:
        warnings.append(
            f"If {', '.join(measured)} is known only after a run, "
            "name the other inputs with --features."
        )
    inputs = np.reshape([columns[name] for name in names], (len(names), len(table))).T
    copies = row_groups(inputs)
    # Where most rows repeat, that is the nature of the table, and new rows will repeat them too.
    if copies.max() + 1 < len(table) / 4:
        copies = np.arange(len(table))
    program = find_program(table, reading.program)
    programs = read_words(table, program) if program else [""] * len(table)
    return Examples(
        table=table,
        target=target,
        names=names,
        levels={name: words for name, words in levels.items() if name in names},
        inputs=inputs,
        labels=labels,
        copies=copies,
        program=program,
        programs=number_programs(programs, np.arange(len(table))),
        left_out=left_out,
        warnings=warnings + lookalikes(levels),
        reading=Reading(target=target),
    )


def _as_scaling_runs(table: Table, reading: Reading) -> ScalingRuns | None:
    """People give as the target the best count, but also a run's count, time or speed-up."""
    # The counts of x264's runs, say, are in core1 to core4, and no column is called cores.
    if not reading.target or (fold(reading.target) == "cores" and not table.find("cores")):
        return ScalingRuns(table, reading)
    target = spelled(table, [reading.target])[0]
    if measure := reading.time or reading.speedup:
        if table.find(measure) == target:
            return ScalingRuns(table, reading)
        if reading.cores and spelled(table, [reading.cores]) != [target]:
            raise InputError(
                f"--target {target} is neither the runs' count, {reading.cores}, "
                f"nor their time or speed-up, {measure}"
            )
        return ScalingRuns(table, replace(reading, cores=target))
    if sounds_like_speedup(target):
        return ScalingRuns(table, replace(reading, speedup=target))
    if sounds_like_time(target) or reading.cores:
        is_count = table.find(reading.cores or "") == target
        return ScalingRuns(table, reading if is_count else replace(reading, time=target))
    if sounds_like_count(target) and _is_a_sweep(table, target):
        return ScalingRuns(table, replace(reading, cores=target))
    return None


def _is_a_sweep(table: Table, cores: str) -> bool:
    try:
        return ScalingRuns(table, Reading(cores=cores)).is_a_sweep()
    except InputError:
        return False
