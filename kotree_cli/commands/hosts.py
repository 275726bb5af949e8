"""`kotree hosts`."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags, text

if TYPE_CHECKING:
    from generator.views.hosts import HostReport


def hosts(
    everyone: Annotated[
        bool, Option("--all", help="Also list the hosts that never disagreed.")
    ] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Show which hosts disagree with the others."""
    from generator.store.reader import StudyReader
    from generator.views.hosts import read_hosts

    with StudyReader.open(db, study) as stored:
        reports = read_hosts(stored)
    if json:
        text.print_json({"hosts": [asdict(report) for report in reports]})
        return
    odd = [report for report in reports if report.stands_out]
    confirmed = sum(report.standing == "confirmed" for report in reports)
    print(
        f"{text.counted(len(reports), 'host')} reported; {confirmed:,} confirmed by another "
        f"user, {sum(bool(report.outvoted) for report in reports):,} outvoted at least once."
    )
    if rejected := [report.rejected for report in reports if report.rejected]:
        results, hosts = text.counted(sum(rejected), "result"), text.counted(len(rejected), "host")
        print(f"The project's validator rejected {results} of {hosts}.")
    if shown := reports if everyone else odd:
        print(_table(shown))


def _table(reports: "list[HostReport]") -> str:
    rows = (["" if cell is None else cell for cell in astuple(report)] for report in reports)
    return text.tabulated(list(asdict(reports[0])), rows)
