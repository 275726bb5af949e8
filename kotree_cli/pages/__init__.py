"""Pages of text, tables and figures, as one HTML file. It knows nothing of what they are about.

All text is plain text, wherever it came from. Import this inside a command, since it is slow.
"""

from kotree_cli.pages.blocks import (
    Block,
    Facts,
    Figure,
    Gallery,
    Link,
    Notice,
    Page,
    Remarked,
    Section,
    Table,
    TableCell,
    Text,
)
from kotree_cli.pages.charts import (
    NUMBER_LABEL,
    Axis,
    Series,
    bars,
    compact,
    plot,
    tick_names,
)
from kotree_cli.pages.choices import Chart, Choice, slot
from kotree_cli.pages.document import content_policy, render_content, render_page
from kotree_cli.pages.export import export_figures, write_page
from kotree_cli.pages.plot_variants import sheet, trace
from kotree_cli.pages.statistical_charts import boxes, heat_map, histogram
from kotree_cli.pages.theme import NO_VALUE

__all__ = [
    "NO_VALUE",
    "NUMBER_LABEL",
    "Axis",
    "Block",
    "Chart",
    "Choice",
    "Facts",
    "Figure",
    "Gallery",
    "Link",
    "Notice",
    "Page",
    "Remarked",
    "Section",
    "Series",
    "Table",
    "TableCell",
    "Text",
    "bars",
    "boxes",
    "compact",
    "content_policy",
    "export_figures",
    "heat_map",
    "histogram",
    "plot",
    "render_content",
    "render_page",
    "sheet",
    "slot",
    "tick_names",
    "trace",
    "write_page",
]
