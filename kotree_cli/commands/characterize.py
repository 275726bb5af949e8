"""`kotree characterize`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kotree_cli import flags
from kotree_cli.text import print_json


def characterize(
    data: Annotated[Path, Argument(metavar="DATA", help="A table of telemetry.")],
    target: Annotated[
        list[str] | None,
        Option(metavar="A,B,...", help="The columns to follow in time; power and load by default."),
    ] = None,
    features: Annotated[
        list[str] | None,
        Option(metavar="A,B,...", help="The other columns to describe; all by default."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="A,B,...", help="Group rows by these columns, such as node,rack."),
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of times; by default, found by its name."),
    ] = None,
    time_unit: Annotated[
        str | None, Option(metavar="s|ms", help="The unit of times that count from 0.")
    ] = None,
    zone: Annotated[
        str | None,
        Option(metavar="NAME", help="Show hours and days in this time zone, not in UTC."),
    ] = None,
    unit: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=UNIT", help="A column's unit, if its name does not state it."),
    ] = None,
    report: flags.Report = None,
    figures: flags.Figures = None,
    image_format: flags.Format = None,
    json: flags.Json = False,
) -> None:
    """Describe a table of telemetry, such as power or load.

    It gives distributions, correlations, daily and weekly cycles, and peaks.
    """
    from assessment import characterize as analysis
    from kotree_cli.report_files import ReportFiles
    from kotree_cli.telemetry_text import telemetry_text
    from specs import InputError, read_table

    if wrong := [text for text in flags.listed(unit) if "=" not in text]:
        raise InputError(f"--unit takes COLUMN=UNIT, not '{wrong[0]}'")
    files = ReportFiles(report, figures, image_format)
    files.prepare([data])
    summary = analysis.characterize(
        read_table(data),
        targets=flags.listed(target),
        features=flags.listed(features),
        by=flags.listed(by),
        time=time,
        time_unit=time_unit,
        zone=zone,
        units=dict(text.rsplit("=", 1) for text in flags.listed(unit)),
    )
    if report or figures:
        from kotree_cli.reports.telemetry import telemetry_page

        files.write(telemetry_page(data.name, summary))
    if json:
        print_json(asdict(summary))
    else:
        print(telemetry_text(summary))
