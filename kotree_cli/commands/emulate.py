"""`kotree emulate`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kotree_cli import flags, text
from kotree_cli.answers import Remarks

if TYPE_CHECKING:
    from emulator.application import Application
    from emulator.emulation import Emulation
    from emulator.hosts import HostKinds
    from emulator.state import Settings
    from generator.engine import StudyEngine
    from generator.forecasts.loading import ForecastFunction
    from generator.store.writer import Store
    from specs import Spec

_DEFAULT_HOSTS, _SAMPLE_JOBS = 1000, 200
_log = logging.getLogger(__name__)


def emulate(
    spec_files: flags.SpecFiles,
    model: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="What stands in for the program: formulas, or a table of measured runs. By "
            "default, the spec's formulas.",
        ),
    ] = None,
    hosts: flags.Hosts = None,
    project_dir: Annotated[
        Path | None,
        Option(
            "--project", metavar="DIR", help="Take the hosts and settings of this BOINC project."
        ),
    ] = None,
    host_count: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help="How many hosts; by default as many as were read, or 1000."
        ),
    ] = None,
    availability: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A trace of when hosts are on; by default, published fits."),
    ] = None,
    hours: Annotated[
        float,
        Option(metavar="HOURS", min=0.001, callback=flags.finite, help="How much time to emulate."),
    ] = 168,
    daily_cycle: Annotated[
        float,
        Option(metavar="SHARE", min=0, max=1, help="The share of hosts that are off every night."),
    ] = 0,
    error_rate: Annotated[
        float,
        Option(
            metavar="SHARE", min=0, max=1, help="The share of runs that fail, whatever the job."
        ),
    ] = 0,
    liars: Annotated[
        float,
        Option(metavar="SHARE", min=0, max=1, help="The share of hosts whose results are false."),
    ] = 0,
    stay: Annotated[
        float | None, Option(metavar="DAYS", min=0.001, help="Mean time until a host leaves.")
    ] = None,
    gpus: Annotated[
        float,
        Option(
            metavar="SHARE",
            min=0,
            max=1,
            help="The share of hosts with a GPU, which is 50 times as fast as a core.",
        ),
    ] = 0,
    history: Annotated[
        float | None,
        Option(
            metavar="TIMES",
            min=0.001,
            max=1000,
            callback=flags.finite,
            help="Start as if hosts had already run the app, on jobs whose estimated lengths "
            "were this many times too high.",
        ),
    ] = None,
    constant_limit: Annotated[
        float | None,
        Option(
            metavar="TIMES",
            min=1,
            callback=flags.finite,
            help="Size jobs as most projects do: estimate each at the true mean length, and stop "
            "it at this many times that.",
        ),
    ] = None,
    unsent: flags.Unsent = None,
    ahead_of: flags.AheadOf = None,
    max_unsent: flags.MaxUnsent = flags.DEFAULT_MAX_UNSENT,
    max_in_flight: flags.MaxInFlight = None,
    max_daily: flags.MaxDaily = None,
    confirm: flags.Confirm = True,
    auto_pause: flags.AutoPause = True,
    max_deadline: flags.MaxDeadline = None,
    own_load: Annotated[
        bool,
        Option(
            "--own-load",
            help="Make forecasts follow the emulated hosts' load, and not their files.",
        ),
    ] = False,
    telemetry: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Write the emulated hosts' load as CSV, to train a forecast on."
        ),
    ] = None,
    tick: Annotated[
        float,
        Option(
            metavar="SECONDS",
            min=1,
            callback=flags.finite,
            help="The emulated time between ticks, in which results are collected and jobs made.",
        ),
    ] = 600,
    jobs: flags.EndAfter = None,
    each_case: flags.EachCase = False,
    until_goal: flags.UntilGoal = None,
    cpu_hours: flags.CpuHours = None,
    patience: flags.Patience = None,
    db: Annotated[
        str | None,
        Option(metavar="URL", help="Keep the study in this database; by default it is not kept."),
    ] = None,
    study: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Each study's name, once for each spec; <application>-emulated by default.",
        ),
    ] = None,
    policy: flags.Policy = None,
    sampler: flags.Sampler = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="The random seed of the hosts and of the search.")
    ] = 1,
    json: flags.Json = False,
) -> None:
    """Rehearse a spec on an emulated BOINC project.

    Several specs divide the hosts' time by their @share. Every option holds for each study.
    """
    from emulator.application import load_application
    from emulator.builds import CPU_BUILD, GPU_BUILD
    from emulator.emulation import Run, emulate_together
    from emulator.fleet import EmulatedFleet
    from emulator.hosts import published_hosts
    from emulator.project import Project
    from emulator.traces import read_traces
    from emulator.truth import mean_flops
    from emulator.volunteers import Population
    from generator.engine import StudyEngine
    from generator.forecasts.loading import load_forecasts, on_own_load
    from generator.lengths.sizing import ConstantLength
    from generator.loop.plan import Caps, Plan
    from generator.policies import DEFAULT_POLICY
    from generator.store.database import database_url
    from generator.store.writer import NO_STORE, Store, StudyWriter
    from generator.views.status import read_status
    from kotree_cli.output_files import check_outputs, database_files, files_of, writing
    from specs import InputError, limits, parse_spec
    from specs.files import read_text

    if model and len(spec_files) > 1:
        raise InputError("--model is for one spec; with several, put the formulas in each")
    # No job is run, so the program's input files need not be here.
    specs = [parse_spec(read_text(path, limits.SETTINGS_BYTES), path=path) for path in spec_files]
    names = _names(spec_files, specs, study)
    read = [*spec_files, *(model or ()), hosts, *(availability or ())]
    read += [path for spec in specs for path in files_of(spec)]
    read += [project_dir / "config.xml"] if project_dir else []
    read += database_files(database_url(db).database or "") if db else []
    check_outputs([telemetry], read)
    if own_load:
        specs = [on_own_load(spec) for spec in specs]
    applications = [load_application(spec, model or ()) for spec in specs]
    kinds, settings = _hosts_and_settings(hosts, project_dir)
    population = Population(
        host_count or (int(kinds.counts.sum()) if kinds else _DEFAULT_HOSTS),
        kinds or published_hosts(),
        read_traces(availability) if availability else None,
        daily_cycle,
        error_rate,
        liars,
        stay and 86400 * stay,
        gpus,
    )
    seconds = 3600 * hours
    plan = Plan(
        unsent=unsent,
        jobs=jobs,
        each_case=each_case,
        seconds=seconds,
        max_deadline=flags.seconds_or_ever(max_deadline),
        stop=flags.read_stop(until_goal, cpu_hours, None, patience),
        caps=Caps(max_unsent, max_in_flight, max_daily),
        ahead_of=ahead_of,
        confirm=confirm,
        auto_pause=auto_pause,
    )
    # Before any study is stored, since there may be too many hosts.
    project = Project(population.draw(seconds, seed), settings, seed)
    for app in dict.fromkeys(spec.application for spec in specs):
        for build in (CPU_BUILD, GPU_BUILD) if gpus else (CPU_BUILD,):
            project.add_build(app, build, history=history)
    with ExitStack() as stack:
        if not db and (each_case or (liars and confirm)):
            # The sweep's summary needs a store, and so does taking a liar's results back.
            db = str(Path(stack.enter_context(TemporaryDirectory(prefix="kotree-")), "kotree.db"))
        runs, stores = [], []
        for name, spec, application in zip(names, specs, applications, strict=True):
            constant = None
            if constant_limit:
                constant = ConstantLength(mean_flops(spec, application), constant_limit)
            store: Store = NO_STORE
            if db:
                store = stack.enter_context(
                    StudyWriter.claim(db, spec, name, policy=policy, sampler=sampler, seed=seed)
                )
                if read_status(store).jobs:
                    raise InputError(
                        f"the study '{name}' already has jobs; name a new one with --study"
                    )
            forecasts = load_forecasts(spec, project.load)
            search = StudyEngine(
                spec, policy or DEFAULT_POLICY, seed, forecasts, sampler=sampler, constant=constant
            )
            _warn_of_what_boinc_ignores(spec, forecasts)
            runs.append(Run(search, EmulatedFleet(spec, application, project), plan, store))
            stores.append(store)
        with text.progress_bar() as progress:
            task = progress.add_task("hours", total=hours)
            results = emulate_together(
                runs,
                seconds,
                tick=tick,
                on_tick=lambda now: progress.update(task, completed=now / 3600),
            )
        engines = [run.loop.engine for run in runs]
        reports = list(map(_report, engines, stores, applications, results))
    if telemetry:
        with writing(telemetry) as file:
            file.write(project.load.csv())
    documents, texts = zip(*reports, strict=True)
    if len(reports) == 1:
        text.print_json(documents[0]) if json else print(texts[0])
    elif json:
        text.print_json({"studies": dict(zip(names, documents, strict=True))})
    else:
        print(*map("{}, on {}".format, names, texts), sep="\n\n")


def _names(paths: list[Path], specs: "list[Spec]", given: list[str] | None) -> list[str]:
    from specs import InputError

    apps = [spec.application for spec in specs]
    names = given or [
        f"{app if apps.count(app) == 1 else path.stem}-emulated"
        for app, path in zip(apps, paths, strict=True)
    ]
    if len(set(names)) != len(paths) or len(names) != len(paths):
        raise InputError(
            f"each of the {len(paths)} specs needs a name of its own, and they have "
            f"{', '.join(names)}; give --study once for each, in their order"
        )
    return names


def _report(
    search: "StudyEngine", store: "Store", application: "Application", result: "Emulation"
) -> tuple[dict[str, Any], str]:
    """What became of one study, for --json and as text."""
    from emulator.truth import true_goals
    from generator import NoBestError
    from generator.store.summaries import Progress, StudySummary

    summary = StudySummary.of(search, Progress())
    try:
        best = summary.found_best()
    except NoBestError as error:
        _log.warning("%s", error)
        return result.summary() | {"best": None, "true_goal": None}, _text(result)
    spec = search.spec
    remarks = Remarks.read(store, best, summary) if store else Remarks.of(summary)
    truths = true_goals(spec, application, best.params)
    where = "goals at the knee are" if spec.has_front else "goal at the best settings is"
    lines = [
        _text(result),
        *remarks.lines(best, spec),
        f"By the model, the {where} {' and '.join(map(text.number, truths))}.",
    ]
    answer = {"best": remarks.document(best, spec), "true_goal": truths[0]}
    answer |= {"true_goals": truths} if spec.has_front else {}
    return result.summary() | answer, "\n".join(lines)


def _warn_of_what_boinc_ignores(spec: "Spec", forecasts: "dict[str, ForecastFunction]") -> None:
    if spec.time_limit or spec.cores:
        from boinc_bridge.program_checks import on_any_project
        from generator.engine import StudyEngine

        sample = StudyEngine(spec, "rnd", 1, forecasts).ask(_SAMPLE_JOBS)
        for finding in on_any_project(spec, sample):
            _log.warning("as on BOINC, %s; %s", finding.problem, finding.fix)


def _hosts_and_settings(
    hosts: Path | None, project_dir: Path | None
) -> "tuple[HostKinds | None, Settings]":
    import numpy as np

    from emulator.hosts import HostKinds, read_hosts
    from emulator.state import Settings

    kinds = read_hosts(hosts) if hosts else None
    if not project_dir:
        return kinds, Settings(all_apps=True)
    from boinc_bridge.project import Project
    from boinc_bridge.records import active_hosts

    project = Project(project_dir)
    if not kinds:
        speeds, cores, fractions = active_hosts(project)
        kinds = HostKinds.plausible(speeds, cores, fractions, np.ones(len(speeds)), "the project")
    return kinds, Settings(
        jobs_per_request=int(project.number("max_wus_to_send") or Settings.jobs_per_request),
        daily_quota=int(project.number("daily_result_quota") or Settings.daily_quota),
        all_apps=any(each.runs("feeder") and each.has("allapps") for each in project.commands),
        one_result_per_user=project.flag("one_result_per_user_per_wu"),
        grace=project.number("report_grace_period"),
    )


def _text(result: "Emulation") -> str:
    totals = result.totals
    cpu = {
        "useful": totals.useful_cpu_hours,
        "stopped at the time limit": totals.aborted_cpu_hours,
        "crashed": totals.crashed_cpu_hours,
        "redundant": totals.redundant_cpu_hours,
        "overdue": totals.overdue_cpu_hours,
        "unfinished": totals.unfinished_cpu_hours,
    }
    rows = [
        ("validated jobs", f"{totals.validated_jobs:,} of {totals.submitted_jobs:,}"),
        (
            "copies past their deadline",
            f"{totals.copies_past_deadline:,} of {totals.copies_sent:,}",
        ),
        ("requests that got no work", f"{totals.requests_without_work:,} of {totals.requests:,}"),
        ("hours of work in the queue", text.number(round(result.queue_hours, 2))),
        ("jobs that checked another", f"{result.trust.checks:,}"),
        ("liars doubted", f"{result.trust.doubted_liars:,} of {result.trust.liars:,}"),
        ("honest hosts doubted", f"{result.trust.doubted_honest_hosts:,}"),
        *((f"CPU hours {name}", f"{hours:,.0f}") for name, hours in cpu.items()),
    ]
    return f"{text.counted(totals.hosts, 'host')} for {totals.hours:g} hours:\n{text.aligned(rows)}"
