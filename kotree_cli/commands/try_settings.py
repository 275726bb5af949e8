"""`kotree try`."""

import logging
from contextlib import closing
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kotree_cli import answers, flags, text
from kotree_cli.commands.run import run_to_end
from kotree_cli.signals import stop_on_signals

if TYPE_CHECKING:
    from generator.batches import Settings
    from generator.store.reader import StudyReader
    from specs import Spec
    from specs.arrays import Floats, Ints

_log = logging.getLogger(__name__)


def try_settings(
    spec_file: flags.SpecFile,
    values: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=VALUE]...",
            help="The setting to run. A parameter that is left out takes its default.",
        ),
    ] = None,
    settings_file: Annotated[
        Path | None,
        Option("--settings", metavar="FILE", help="Run each row of this table as a setting."),
    ] = None,
    best: Annotated[
        bool, Option("--best", help="Start from the best settings, in place of the defaults.")
    ] = False,
    repeat: Annotated[
        int, Option(metavar="N", min=1, help="Run each setting N times, with different seeds.")
    ] = 1,
    case: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Run only this case: its name, its number, or all. It may be repeated.",
        ),
    ] = None,
    workers: flags.Workers = None,
    time_limit: flags.TimeLimit = None,
    keep: flags.Keep = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudy = None,
    json: flags.Json = False,
) -> None:
    """Run jobs at settings of your choosing.

    If kotree run or kotree daemon is running the study, the jobs join its queue. Otherwise they run
    here.
    """
    with stop_on_signals(unless_nohup=True) as stop:
        from generator.fleets.local import LocalFleet
        from generator.loop.plan import Plan
        from generator.loop.service import Service
        from generator.store import controls, requests
        from generator.store.continuing import spec_to_continue
        from generator.store.reader import StudyReader
        from generator.store.spec_files import default_name
        from generator.store.writer import StudyWriter, is_running
        from specs import InputError

        spec = spec_to_continue(spec_file, db, study)
        study = study or default_name(spec_file, db, spec)
        base = _best_row(spec, db, study) if best else None
        read = partial(_settings, spec, flags.named(values), settings_file, base, case, repeat)
        settings, cases = read(), spec.cases and spec.cases.table

        def as_the_study_numbers_them() -> "Settings":
            return read() if spec.cases and spec.cases.table is not cases else settings

        if is_running(db, study):
            with StudyReader.open(db, study) as stored:
                controls.refuse_if_closed(stored)
                if spec.cases and stored.spec.cases:
                    spec.cases.keep_numbers_of(stored.spec.cases)
                if not _is_same(stored.spec, spec):
                    raise InputError(
                        f"the study '{study}' is running with another spec than {spec_file}; "
                        "restart it with this one first"
                    )
                requests.add(stored, as_the_study_numbers_them())
            added = text.counted(len(settings), "job")
            if json:
                text.print_json({"queued": len(settings), "jobs": []})
            else:
                print(f"Added {added}, which the running loop takes next.")
            return
        fleet = LocalFleet(spec, workers or flags.core_count(), time_limit=time_limit, keep=keep)
        claim = partial(StudyWriter.claim, db, spec, study)
        with closing(Service(claim, lambda _: fleet, Plan(jobs=0))) as service:
            loop = service.open()
            assert service.store
            settings = as_the_study_numbers_them()
            numbers = requests.add_or_resume(service.store, settings)
            loop.schedule.requests.read()
            run_to_end(service, stop)
            _print_results(service.store, numbers, settings, json)


def _is_same(one: "Spec", other: "Spec") -> bool:
    from generator.store.spec_changes import is_same_study

    cases = [spec.cases and spec.cases.record for spec in (one, other)]
    return is_same_study(one.text, other.text) and cases[0] == cases[1]


def _best_row(spec: "Spec", db: str, study: str) -> "Floats":
    from generator import given
    from generator.store.reader import StudyReader

    with StudyReader.open(db, study) as stored:
        row: Floats = given.named_values(spec.space, [stored.best().params])[0]
    return row


def _settings(
    spec: "Spec",
    values: dict[str, str],
    file: Path | None,
    base: "Floats | None",
    case_names: list[str] | None,
    repeat: int,
) -> "Settings":
    import numpy as np

    from generator import given
    from generator.forecasts.bound import Forecasts
    from generator.model.goal import Goal
    from specs import InputError

    params, cases = given.named_values(spec.space, [values]), None
    if file:
        listed, cases = _read_table(spec, file, values)
        params = np.where(np.isnan(params), listed, params)
    if case_names:
        if not spec.cases:
            raise InputError("--case needs a spec with @cases")
        if cases is not None:
            raise InputError(f"{file} says which case each row is, so leave out --case")
        is_all = case_names == ["all"]
        cases = np.arange(len(spec.cases)) if is_all else given.named_cases(spec.cases, case_names)
    settings = given.given_settings(Goal(Forecasts(spec, {}).spec), params, cases, base)
    given.check_count(len(settings) * repeat)
    return settings[np.tile(np.arange(len(settings)), repeat)]


def _read_table(spec: "Spec", file: Path, named: dict[str, str]) -> "tuple[Floats, Ints | None]":
    """The parameters, with NaN where it gives none, and each row's case if it gives those."""
    from generator import given
    from generator.views.columns import headings_for, match_columns, no_column, read_params
    from generator.views.export import case_columns, own_column
    from specs import InputError, read_table

    table = read_table(file, expect=headings_for(spec))
    columns = match_columns(spec, table, {})
    lacking = [name for name in spec.space.names if name not in columns]
    if len(lacking) == len(spec.space):
        raise InputError(no_column(table, lacking[0]))
    if not len(table):
        raise InputError(f"{file} has a header but no settings")
    for name in lacking:
        if name not in named:
            _log.warning("%s", no_column(table, name, columns.values()))
    params = read_params(spec, table, columns)
    if spec.cases:
        key = given.case_key(spec.cases)
        by_key = key and table.find(case_columns(spec)[key])
        if column := by_key or table.find(own_column(spec, "case")):
            cases = given.named_cases(spec.cases, table.text(column), by_key=bool(by_key))
            return params, cases[:, None]
    return params, None


def _print_goal(stored: "StudyReader", params: "Floats", numbers: range) -> None:
    """Prints the goal as these jobs measured it, and compares it with the default settings'."""
    from generator.store import requests
    from generator.views.measured import read_baseline, read_measured

    spec = stored.spec
    if len(numbers) > 1:
        measured = read_measured(stored, params, requests.made_for(stored, numbers))
        print(f"{answers.goal_names(spec)}: {answers.measured_text(measured)}.")
    baseline = read_baseline(stored, spec.space.describe(params))
    if baseline and baseline.is_beaten is not None and not baseline.is_best:
        print(*answers.compared_lines(baseline, spec, "these settings"), sep="\n")


def _print_results(stored: "StudyReader", numbers: range, settings: "Settings", json: bool) -> None:
    from generator import State
    from generator.store import requests
    from generator.views.export import export_columns, export_rows, own_column
    from specs import KotreeError

    spec, theirs = stored.spec, requests.made_for(stored, numbers)
    columns = export_columns(spec)
    rows = [dict(zip(columns, row, strict=True)) for row in export_rows(stored, theirs)]
    job, state, case, cpu_time, reason = (
        own_column(spec, name) for name in ("job", "state", "case", "cpu_time", "reason")
    )
    is_one_setting = (settings.params == settings.params[0]).all()
    if json:
        text.print_json({"queued": 0, "jobs": rows})
    else:
        varied = () if is_one_setting else spec.space.names
        shown = [job, state, *[case] * bool(spec.cases), *varied, *spec.metric_names, cpu_time]
        shown += [reason] * any(row[reason] for row in rows)
        if is_one_setting:
            values = spec.space.describe(settings.params[0])
            active = spec.active(settings.params[:1])
            print(f"At {text.settings(dict(compress(values.items(), active[0])))}:")
        cells = (["" if row[name] is None else row[name] for name in shown] for row in rows)
        print(text.tabulated(shown, cells))
        if is_one_setting:
            _print_goal(stored, settings.params[0], numbers)
    if all(row[state] != State.SUCCEEDED.name.lower() for row in rows):
        raise KotreeError("none of these jobs succeeded")
