"""The entries of config.xml that a study depends on, and its validator and assimilator."""

import os
from collections.abc import Iterator

from boinc_bridge import release
from boinc_bridge.doctor.deployment import Deployment
from boinc_bridge.findings import Finding, Severity
from boinc_bridge.project import Command, stop_command, this_host
from boinc_bridge.validator import TRY_LATER, Validator
from specs import InputError

_DISABLE = "<disabled>1</disabled>"


def findings(deployment: Deployment) -> Iterator[Finding]:
    yield from _entries(deployment)
    yield from _validators(deployment)
    yield from _credit(deployment)
    yield from _assimilators(deployment)


def _entries(deployment: Deployment) -> Iterator[Finding]:
    project, app = deployment.project, deployment.spec.application
    for kind in ("feeder", "transitioner"):
        if not project.commands_for(kind):
            problem = f"config.xml runs no {kind}"
            yield Finding(Severity.ERROR, problem, f"add a <daemon> for: {kind} -d 3")
    daemons = [command for command in project.commands if command.is_daemon]
    for position, daemon in enumerate(daemons):
        is_ours = daemon.serves(app) or "kotree" in daemon.text
        if is_ours and any(daemon.lock == other.lock for other in daemons[:position]):
            yield Finding(
                Severity.ERROR,
                f"bin/start takes this for an earlier daemon, and skips it: {daemon.text.strip()}",
                "give its <daemon> an <output> and a <pid_file> of its own",
            )
    ours = [each for each in daemons if "kotree" in each.text and "daemon" in each.words]
    if len(ours) > 1:
        yield Finding(
            Severity.WARNING,
            f"config.xml runs {len(ours)} kotree daemons, and @share holds only within one",
            "give one daemon all the specs",
        )
    for command in project.commands:
        if command.looks_disabled and (command.serves(app) or command.runs("db_purge")):
            yield Finding(
                Severity.WARNING,
                f"bin/start ignores an empty <disabled/>, and runs: {command.text.strip()}",
                f"write {_DISABLE}",
            )
    if (main := project.setting("host")) and main != this_host():
        yield Finding(
            Severity.WARNING,
            f"an entry with no <host> runs on '{main}', and this machine is '{this_host()}'",
            f"to run kotree here, put <host>{this_host()}</host> in its <daemon>; if the machine "
            "was renamed, correct <host> in <config>",
        )


def _validators(deployment: Deployment) -> Iterator[Finding]:
    spec, validators = deployment.spec, deployment.own_commands("validat")
    trivial = f"sample_trivial_validator --app {spec.application}"
    if not validators:
        yield Finding(
            Severity.ERROR,
            f"config.xml runs no validator for '{spec.application}', and without one no result "
            "ever arrives",
            f"add a <daemon> for: {trivial}",
        )
    for validator in validators:
        scripts = _scripts(validator)
        if deployment.has_runner and validator.runs("bitwise"):
            yield Finding(
                Severity.ERROR,
                "the app returns its jobs' outputs and timings in one archive, so replicas never "
                f"match under: {validator.text.strip()}",
                f"use {trivial}; the daemon compares the jobs",
            )
        for script in scripts:
            if not os.access(path := deployment.project.directory / "bin" / script, os.X_OK):
                yield Finding(
                    Severity.ERROR,
                    f"the validator cannot run {path}, and so rejects honest results",
                    "run `kotree validator`" if script.startswith("kotree_") else "restore it",
                )
    if any(script.startswith("kotree_") for each in validators for script in _scripts(each)):
        yield from _our_scripts(deployment)


def _our_scripts(deployment: Deployment) -> Iterator[Finding]:
    try:
        outdated = Validator(deployment.spec, deployment.project).outdated_scripts()
    except InputError as error:
        problem, _, fix = str(error).rpartition("; ")
        problem = f"kotree's validator would reject honest results: {problem or fix}"
        yield Finding(Severity.ERROR, problem, fix)
        return
    except OSError:
        return  # reported as a script that cannot be run
    fix = "run `kotree validator` again"
    cannot_postpone = release.can_postpone(deployment.project) is False
    if cannot_postpone and any(TRY_LATER in script for script in outdated):
        problem = (
            "the validator's scripts exit with 3 when the server is at fault, and this release of "
            "BOINC then rejects the results"
        )
        yield Finding(Severity.ERROR, problem, fix)
    elif outdated:
        problem = "the validator's scripts were written for another spec or installation"
        yield Finding(Severity.WARNING, problem, fix)


def _scripts(validator: Command) -> list[str]:
    given = (validator.option(name) or "" for name in ("init_script", "compare_script"))
    return [script for words in given for script in words.split()[:1]]


def _credit(deployment: Deployment) -> Iterator[Finding]:
    validators, credit = deployment.own_commands("validat"), deployment.options.credit
    if any(validator.has("credit_from_runtime") for validator in validators):
        problem = "with --credit_from_runtime, BOINC learns no host speeds from our estimates"
        yield Finding(Severity.WARNING, problem, "remove that option from the validator")
    is_fixed = any(validator.has("credit_from_wu") for validator in validators)
    if is_fixed and not credit:
        yield Finding(
            Severity.ERROR,
            "the validator has --credit_from_wu, and our jobs name no credit, so volunteers would "
            "get none",
            "give kotree --credit with one job's worth, or remove that option from the validator",
        )
    if credit and validators and not is_fixed:
        problem = "--credit has no effect, since the validator works out the credit itself"
        yield Finding(Severity.WARNING, problem, "add --credit_from_wu to it, or drop --credit")


def _assimilators(deployment: Deployment) -> Iterator[Finding]:
    app, assimilators = deployment.spec.application, deployment.own_commands("assim")
    if deployment.options.watch:
        if not assimilators:
            yield Finding(
                Severity.ERROR,
                f"config.xml runs no assimilator for '{app}', so its files are never deleted",
                "add the project's assimilator, or drop --assimilate watch",
            )
        return
    for command in assimilators:
        yield Finding(
            Severity.FATAL,
            f"another assimilator would compete for the results: {command.text.strip()}",
            f"give its <daemon> {_DISABLE}, or keep it and pass --assimilate watch",
        )
    for process in () if assimilators else deployment.processes:
        if process.command.runs("assim") and process.command.serves(app):
            yield Finding(
                Severity.FATAL,
                "an assimilator that is no longer in config.xml still runs, and would compete for "
                f"the results: {process.command.text}",
                f"end it: {stop_command(process.pid_file)}",
            )
