"""How a study's cheap runs agree with its full ones."""

from collections.abc import Sequence

import numpy as np

from generator.model.comparisons import USED, LevelSummary
from kotree_cli import text, trade_offs
from kotree_cli.pages import Axis, Figure, Gallery, Section, Series, Table, Text, plot
from kotree_cli.reports.axes import goal_name, suits_logs
from specs import Spec

_AGREEMENT = (
    "Agreement is Kendall's tau, over the pairs of settings that full runs set clearly apart: 1 if "
    "the level orders them all as full runs do, 0 for chance, and -1 for the reverse."
)


def fidelity_section(spec: Spec, levels: Sequence[LevelSummary]) -> Section:
    *cheap, full = levels
    used = sum(level.status == USED for level in cheap)
    lead = (
        f"{sum(level.results for level in cheap):,} results are cheap, and {full.results:,} at "
        f"full fidelity. Of {text.counted(len(cheap), 'cheap level')}, {used} "
        f"{'is' if used == 1 else 'are'} in use. Only full results are recommended."
    )
    table = Table(trade_offs.LEVEL_COLUMNS, trade_offs.level_rows(levels), caption=_AGREEMENT)
    figures = [_figure(spec, number, level) for number, level in enumerate(cheap, 1) if level.pairs]
    caption = "Each point is one setting, run at both. On the dashed line, they agree exactly."
    gallery = [Gallery(figures, "Cheap results against full ones", caption, 3)] if figures else []
    return Section("Can cheap runs be believed?", [Text(lead, lead=True), table, *gallery])


def _figure(spec: Spec, number: int, level: LevelSummary) -> Figure:
    cheap, full = np.transpose(level.pairs)
    ends, is_log = [full.min(), full.max()], suits_logs(level.pairs)
    x, y = (
        Axis(f"{goal_name(spec)}, {where}", "log" if is_log else "linear")
        for where in ("at full fidelity", "cheaply")
    )
    series = [Series("", full, cheap, "points"), Series("", ends, ends, "dashed")]
    return Figure(
        f"fidelity-{number}", text.settings(level.setting), plot(series, x, y, height=200)
    )
