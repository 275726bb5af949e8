"""What is wrong with a set-up, and how to fix it."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from xml.sax.saxutils import escape

import numpy as np

from boinc_bridge.collection import STDOUT_NAMES
from boinc_bridge.connection import BoincDatabaseError
from boinc_bridge.database import BoincDatabase
from boinc_bridge.findings import Finding, Severity, gravest_first
from boinc_bridge.fleet import archive_directory
from boinc_bridge.options import Names, Options
from boinc_bridge.program_checks import on_project
from boinc_bridge.project import Project
from boinc_bridge.submission import Refusal, Submitter
from boinc_bridge.validator import Validator
from generator import Jobs, Study
from generator.programs.scoring import SCORE
from specs import InputError, Spec
from specs.errors import suggest

_SAMPLE_JOBS = 200
_log = logging.getLogger(__name__)


def examine(spec: Spec, project: Project, options: Options) -> list[Finding]:
    """Changes nothing. The gravest findings come first."""
    findings = [
        *_database(spec, project, options),
        *_daemons(spec, project, options),
        *_jobs(spec, project, options),
        *_validator_scripts(spec, project),
        *_permissions(project, options),
        *_settings(spec, project),
    ]
    return gravest_first(findings)


def daemon_entry(words: Sequence[str], study: str) -> str:
    """BOINC names a daemon's files after its program, so each study needs names of its own."""
    stem = escape("kotree_" + "".join(c if c.isalnum() else "_" for c in study))
    return (
        f"<daemon>\n    <cmd>{escape(shlex.join(words))}</cmd>\n    <output>{stem}.log</output>\n"
        f"    <pid_file>{stem}.pid</pid_file>\n</daemon>"
    )


def _database(spec: Spec, project: Project, options: Options) -> Iterator[Finding]:
    name = spec.application
    with closing(BoincDatabase(project)) as database:
        try:
            app = database.app(name)
            if app is None:
                problem = f"the project has no app '{name}'{suggest(name, database.app_names())}"
                yield Finding(
                    Severity.FATAL, problem, "correct @application, or add the app with bin/xadd"
                )
            elif app.deprecated:
                yield Finding(
                    Severity.ERROR,
                    f"the app '{name}' is deprecated",
                    "undeprecate it in the ops pages",
                )
            elif database.newest_version(app.id) is None:
                fix = f"put the program under apps/{name}/ and run bin/update_versions"
                yield Finding(Severity.ERROR, f"the app '{name}' has no current version", fix)
            if not options.watch:
                database.check_can_update()
        except BoincDatabaseError as error:
            fix = (
                "check that it is up, and that config.xml's db_host, db_user and db_passwd reach it"
            )
            yield Finding(Severity.FATAL, str(error), fix, may_pass=True)


def _daemons(spec: Spec, project: Project, options: Options) -> Iterator[Finding]:
    app = spec.application
    for kind in ("feeder", "transitioner"):
        if not any(command.runs(kind) for command in project.commands):
            yield Finding(
                Severity.ERROR, f"config.xml runs no {kind}", f"add a <daemon> for: {kind} -d 3"
            )
    for_app = [c for c in project.commands if (c.option("app") or "").casefold() == app.casefold()]
    validators = [command for command in for_app if command.runs("validat")]
    assimilators = [command for command in for_app if command.runs("assim")]
    if not validators:
        yield Finding(
            Severity.ERROR,
            f"config.xml runs no validator for '{app}', and without one no result ever arrives",
            "add the <daemon> that `kotree validator` prints"
            if spec.quorum > 1
            else f"add a <daemon> for: sample_trivial_validator --app {app}",
        )
    daemons = [command for command in project.commands if command.is_daemon]
    for position, daemon in enumerate(daemons):
        if daemon in for_app and any(daemon.lock == other.lock for other in daemons[:position]):
            yield Finding(
                Severity.ERROR,
                f"bin/start takes this for an earlier daemon, and skips it: {daemon.text.strip()}",
                "give its <daemon> an <output> and a <pid_file> of its own",
            )
    if any(validator.option("credit_from_runtime") is not None for validator in validators):
        problem = "with --credit_from_runtime, BOINC learns no host speeds from our estimates"
        yield Finding(Severity.WARNING, problem, "remove that option from the validator")
    if assimilators and not options.watch:
        yield Finding(
            Severity.FATAL,
            f"another assimilator would compete for the results: {assimilators[0].text.strip()}",
            "remove that <daemon>, or keep it and pass --assimilate watch",
        )
    if options.watch and not assimilators:
        yield Finding(
            Severity.ERROR,
            f"config.xml runs no assimilator for '{app}', so its files are never deleted",
            "add the project's assimilator, or drop --assimilate watch",
        )
    for purge in (command for command in project.commands if command.runs("db_purge")):
        delayed = (purge.option("min_age_days") or "0").strip("0.")
        if options.watch and not delayed and not options.batch:
            yield Finding(
                Severity.ERROR,
                "db_purge can delete a work unit before we have seen it",
                "give db_purge --min_age_days 7, or give kotree a --batch other than 0",
            )


def _jobs(spec: Spec, project: Project, options: Options) -> Iterator[Finding]:
    """Builds some jobs, without sending them."""
    try:
        names = Names(options.name_prefix or spec.application, "0" * 8)
        submitter = Submitter(spec, project, options, names)
        jobs = _sample_jobs(spec)
        orders = list(submitter.orders(jobs))
    except InputError as error:
        fix = "correct that; docs/boinc.md shows templates to start from"
        yield Finding(Severity.FATAL, str(error), fix)
        return
    refusals = [order for order in orders if isinstance(order, Refusal)]
    if refusals:
        yield Finding(
            Severity.FATAL, f"a job cannot be sent: {refusals[0].reason}", "change the spec"
        )
    yield from _outputs(spec, project, options, submitter)
    template = submitter.input_template
    if int(template.own.get("min_quorum", 1)) > spec.quorum:
        quorum = template.own["min_quorum"]
        problem = (
            f"{template.path} asks for a quorum of {quorum}, "
            f"and the spec's {spec.quorum} replaces it"
        )
        yield Finding(Severity.WARNING, problem, f"add @quorum {quorum} to keep it")
    yield from on_project(spec, project, submitter, jobs)


def _sample_jobs(spec: Spec) -> Jobs:
    """Half of them have the empty choices and cells that the command uses, however rare."""
    jobs = Study(spec, "rnd").ask(_SAMPLE_JOBS)
    params, cases, with_empty_cell = jobs.params.copy(), jobs.cases.copy(), []
    for name in {field.name for word in spec.command for field in word.fields}:
        if name in spec.space.names:
            index = spec.space.names.index(name)
            if "" in (choices := spec.space.parameters[index].choices):
                params[::2, index] = choices.index("")
        elif spec.cases and spec.cases.table.find(name) is not None:
            cells = list(spec.cases.text(name, np.arange(len(spec.cases))))
            with_empty_cell += [cells.index("")] if "" in cells else []
    if with_empty_cell:
        cases[::2] = np.resize(sorted(with_empty_cell), len(cases[::2]))
    return replace(jobs, params=params, cases=cases)


def _outputs(
    spec: Spec, project: Project, options: Options, submitter: Submitter
) -> Iterator[Finding]:
    template = submitter.output_template
    returned = {*template.open_names, "stderr"}
    if returned & set(STDOUT_NAMES):
        returned.add("stdout")
    if spec.score:
        returned.add(SCORE)
    for metric in spec.metrics:
        if metric.marker and (source := metric.marker.source) not in returned:
            fix = f"add an output with <open_name>{source}</open_name> to {template.path}"
            if source == "stdout":
                fix += ", and <stdout_filename>stdout</stdout_filename> to the wrapper's job.xml"
            yield Finding(
                Severity.FATAL,
                f"{metric.name} is read from {source}, which hosts do not return",
                fix,
            )
    if options.watch and not template.keeps_files and project.number("delete_delay_hours") <= 0:
        yield Finding(
            Severity.ERROR,
            "BOINC deletes outputs seconds after its assimilator has run, before we can read them",
            "set <delete_delay_hours>24</delete_delay_hours> in config.xml",
        )


def _validator_scripts(spec: Spec, project: Project) -> Iterator[Finding]:
    with suppress(InputError, OSError):
        scripts = Validator(spec, project, reject_unreadable=True).scripts
        if any(path.exists() and path.read_text("utf-8") != text for path, text in scripts.items()):
            problem = "the validator's scripts were written for another spec or installation"
            yield Finding(Severity.WARNING, problem, "run `kotree validator` again")


def _permissions(project: Project, options: Options) -> Iterator[Finding]:
    needs = [
        (project.create_work, os.X_OK, "run"),
        (project.download_dir, os.W_OK | os.X_OK, "write to"),
        (project.upload_dir, os.X_OK, "read"),
        (project.directory / "templates", os.W_OK | os.X_OK, "write to"),
    ]
    if not options.watch:
        archive = archive_directory(project, options).absolute()
        nearest = next(path for path in (archive, *archive.parents) if path.exists())
        needs.append((nearest, os.W_OK | os.X_OK, "keep the archive in"))
    for path, mode, action in needs:
        if not os.path.lexists(path):
            yield Finding(
                Severity.FATAL,
                f"{path} does not exist",
                "check --project and the paths in config.xml",
            )
        elif not os.access(path, mode):
            yield Finding(
                Severity.FATAL, f"cannot {action} {path}", "run kotree as the project's owner"
            )


def _settings(spec: Spec, project: Project) -> Iterator[Finding]:
    apart = project.flag("one_result_per_user_per_wu") or project.flag("one_result_per_host_per_wu")
    if spec.quorum > 1 and not apart:
        yield Finding(
            Severity.WARNING,
            "one host can get every replica of a job, and then agrees with itself",
            "set <one_result_per_user_per_wu>1</one_result_per_user_per_wu> in config.xml",
        )
    if not project.flag("debug_send"):
        yield Finding(
            Severity.WARNING,
            "the scheduler's log does not say how much work hosts ask for",
            "set <debug_send>1</debug_send> in config.xml",
        )
    if project.scheduler_log.exists() and not os.access(project.scheduler_log, os.R_OK):
        problem = f"cannot read {project.scheduler_log}, so hosts that get no work go unseen"
        yield Finding(Severity.WARNING, problem, "make it readable by the project's group")
    if project.number("sched_debug_level", 3) < 3:
        yield Finding(
            Severity.WARNING,
            "the scheduler's log leaves out requests",
            "set <sched_debug_level>3</sched_debug_level> in config.xml",
        )


def preflight(spec: Spec, project: Project, options: Options) -> None:
    """Refuses a set-up that cannot work or would do harm, and logs what else is amiss."""
    for finding in examine(spec, project, options):
        if finding.severity == Severity.FATAL:
            kind = BoincDatabaseError if finding.may_pass else InputError
            raise kind(f"{finding.problem}\nfix: {finding.fix}")
        _log.warning("%s; %s", finding.problem, finding.fix)


def dry_run(spec: Spec, project: Project, options: Options, jobs: Jobs) -> str:
    """What would be run to create these jobs. Nothing is written anywhere."""
    names = Names(options.name_prefix or spec.application, "TOKEN")
    return Submitter(spec, project, options, names).rehearse(jobs)
