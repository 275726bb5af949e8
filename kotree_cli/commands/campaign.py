"""`kotree campaign`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kotree_cli import flags, text

if TYPE_CHECKING:
    import pandas as pd

_TABLES = ("runs", "tests", "distributions", "scenarios", "summary")


def campaign(
    file: Annotated[
        Path, Argument(metavar="FILE.toml", help="The campaign: its scenarios, methods and seeds.")
    ],
    out: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="The folder for the report, tables and plots. An interrupted campaign resumes "
            "from it.",
        ),
    ],
    hosts: flags.Hosts = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Emulations at a time; one a core by default.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    figures: flags.Figures = None,
    image_format: flags.Format = None,
    json: flags.Json = False,
) -> None:
    """Run many emulations, and compare their methods."""
    from msgspec.structs import replace

    from emulator.campaign import TrialStore, plan_trials
    from emulator.campaign_file import read_campaign
    from emulator.comparison import by_goal, by_scenario
    from emulator.workers import run_locally, run_on_cluster
    from kotree_cli.output_files import check_outputs, files_of, writing
    from kotree_cli.pages import export_figures
    from kotree_cli.report_files import ReportFiles
    from kotree_cli.reports.axes import goal_title
    from kotree_cli.reports.campaign import campaign_page, distribution_sheets
    from specs import KotreeError

    settings = read_campaign(file)
    settings = replace(settings, hosts=str(hosts.absolute())) if hosts else settings
    trials = plan_trials(settings, file.parent)
    store = TrialStore(out)
    files = ReportFiles(out / "report.html", figures, image_format)
    read = [file, *settings.files(file.parent)]
    for spec in {id(trial.spec): trial.spec for trial in trials}.values():
        read += files_of(spec)
    files.prepare(read)
    check_outputs([out / f"{name}.csv" for name in _TABLES], read)
    pending = [trial for trial in trials if store.load(trial) is None]
    if scheduler:
        results = run_on_cluster(pending, scheduler)
    else:
        results = run_locally(pending, workers or flags.core_count())
    try:
        with closing(results), text.progress_bar() as progress:
            task = progress.add_task(
                "trials", total=len(trials), completed=len(trials) - len(pending)
            )
            for key, tables in results:
                store.save(key, tables)
                progress.advance(task)
    except KeyboardInterrupt:
        raise KotreeError("interrupted; run the same command again to go on") from None
    frames = store.tables(trials)
    if len(frames["tests"]):
        frames["scenarios"] = by_scenario(frames["runs"], frames["tests"])
        frames["summary"] = by_goal(frames["scenarios"])
    for name, frame in frames.items():
        with writing(out / f"{name}.csv") as table:
            frame.map(text.cell).to_csv(table, index=False)
    titles = {(trial.goal, trial.scenario): goal_title(trial.spec) for trial in trials}
    files.write(campaign_page(file.stem, frames, titles))
    export_figures(distribution_sheets(frames["distributions"], titles), out, flags.ImageFormat.PNG)
    summary = frames.get("summary")
    if json:
        text.print_json(
            {
                "runs": len(frames["runs"]),
                "summary": [] if summary is None else summary.to_dict("records"),
            }
        )
        return
    if summary is not None:
        print(_summary_text(summary))
    print(f"The report, tables and plots are in {out}.")


def _summary_text(summary: "pd.DataFrame") -> str:
    sections = []
    for (goal, reference), rows in summary.groupby(["goal", "reference"], sort=False):
        shown = rows[["method"]].assign(
            wins=[
                f"{w} of {n} ({w / n:.0%})"
                for w, n in zip(rows["wins"], rows["scenarios"], strict=True)
            ],
            clear=rows["clear_wins"],
            throughput=(rows["throughput"] - 1).map("{:+.0%}".format),
            waste=rows["waste"].map("{:.1%}".format),
            recommended=rows["recommended_goal_ratio"].map("x{:.3f}".format),
        )
        table = text.tabulated(list(shown.columns), shown.to_numpy().tolist())
        sections.append(f"{goal}, against {reference}:\n{table}\n")
    return "\n".join(sections)
