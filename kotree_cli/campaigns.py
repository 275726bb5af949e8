"""`kotree campaign`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kotree_cli import flags, render

if TYPE_CHECKING:
    import pandas as pd


def campaign(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="Scenarios, methods and seeds.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="For the tables and plots. A run resumes from it.")
    ],
    hosts: flags.Hosts = None,
    workers: Annotated[int | None, Option(min=1, help="Processes; one a core by default.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    json: flags.Json = False,
) -> None:
    """Run many emulations, and compare their methods with KS tests."""
    import emulator
    from kotree_cli.plots import plot_distributions
    from specs import KotreeError

    settings = emulator.read_campaign(file)
    settings = replace(settings, hosts=str(hosts.absolute())) if hosts else settings
    trials = emulator.plan_trials(settings, file.parent)
    store = emulator.TrialStore(out)
    pending = [trial for trial in trials if store.load(trial) is None]
    if scheduler:
        results = emulator.run_on_cluster(pending, scheduler)
    else:
        results = emulator.run_locally(pending, workers or flags.core_count())
    try:
        with closing(results), render.progress_bar() as progress:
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
        frames["scenarios"] = emulator.by_scenario(frames["runs"], frames["tests"])
        frames["summary"] = emulator.by_goal(frames["scenarios"])
    for name, frame in frames.items():
        frame.map(render.cell).to_csv(out / f"{name}.csv", index=False)
    plot_distributions(frames["distributions"], out)
    summary = frames.get("summary")
    if json:
        render.print_json(
            {
                "runs": len(frames["runs"]),
                "summary": [] if summary is None else summary.to_dict("records"),
            }
        )
        return
    if summary is not None:
        print(_summary_text(summary))
    print(f"The tables and plots are in {out}.")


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
        sections.append(f"{goal}, against {reference}:\n{shown.to_string(index=False)}\n")
    return "\n".join(sections)
