"""How well jobs were sized."""

from collections.abc import Iterator

import numpy as np

from generator.views.lengths import length_accuracy
from kotree_cli.pages import Axis, Block, Figure, Gallery, Series, Text, plot
from kotree_cli.reports.quantities import number, percent, time_unit
from specs import Spec
from specs.arrays import Floats

_MOST_POINTS, _UNSHOWN_SHARE = 600, 0.03
# As a factor. Jobs of one length differ by rounding errors, which would fill the picture.
_LEAST_SPAN = 2


def length_blocks(spec: Spec, lengths: Floats) -> Iterator[Block]:
    accuracy = length_accuracy(lengths)
    if not accuracy:
        return
    yield Text(
        f"Predicted lengths were typically off by a factor of {accuracy.error:.2f}, and the best "
        f"constant estimate by {accuracy.error_of_a_constant:.2f}. "
        f"{percent(accuracy.over_upper_length)} of jobs outran their upper length, against 5% "
        "predicted.",
        lead=True,
    )
    if stopped := np.count_nonzero(lengths[:, 3:]):
        yield Text(
            f"{stopped:,} of the latest {len(lengths):,} successes had a copy that a host stopped "
            "at its time limit. Those copies earned no credit, and are not counted above."
        )
    unit, length = time_unit(float(np.median(lengths[:, 0])) / spec.reference_speed)
    actual, predicted = lengths[:, :2].T / spec.reference_speed / length
    constant = float(np.exp(np.median(np.log(actual))))
    shown = np.unique(np.linspace(0, len(actual) - 1, _MOST_POINTS).astype(np.int64))
    # The first guess may be off by orders of magnitude, and would squeeze the rest into a corner.
    usual = np.quantile(predicted[shown], [_UNSHOWN_SHARE, 1 - _UNSHOWN_SHARE])
    ends = _span(np.concatenate([actual[shown], usual]))
    beyond = int(((predicted[shown] < ends[0]) | (predicted[shown] > ends[1])).sum())
    scatter = plot(
        [
            Series("predicted", actual[shown], predicted[shown], "points"),
            Series("constant estimate", ends, [constant, constant]),
            Series("exact", ends, ends, "dashed"),
        ],
        Axis(f"actual length ({unit} on the reference core)", "log", domain=ends),
        Axis(f"predicted length ({unit})", "log", domain=ends),
    )
    shares = np.linspace(0, 1, 101)
    factors = {
        label: np.exp(np.quantile(np.abs(np.log(actual / guess)), shares))
        for label, guess in (("predicted", predicted), ("constant estimate", constant))
    }
    widest = max(_LEAST_SPAN, *(np.quantile(each, 1 - _UNSHOWN_SHARE) for each in factors.values()))
    within = plot(
        [Series(label, each, shares) for label, each in factors.items()],
        Axis("factor between estimate and actual length", "log", domain=(1, widest)),
        Axis("share of jobs within that factor", format="%", domain=(0, 1)),
    )
    drawn = f", of which {len(shown)} are drawn" if len(shown) < len(actual) else ""
    drawn += f", with {beyond} beyond the scale" if beyond else ""
    yield Gallery(
        [
            Figure("lengths", "Predicted against actual length", scatter),
            Figure("length-errors", "How far off the estimates were", within),
        ],
        caption=f"The latest {len(actual):,} successes{drawn}. Each prediction was made before its "
        f"job ran, so the first jobs share one guess. The "
        f"constant, {number(constant, 3)} {unit}, is the best one in hindsight.",
    )


def _span(lengths: Floats) -> tuple[float, float]:
    low, high = float(lengths.min()), float(lengths.max())
    margin = max((_LEAST_SPAN * low / high) ** 0.5, 1.1)
    return low / margin, high * margin
