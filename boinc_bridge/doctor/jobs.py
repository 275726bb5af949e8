"""Whether the study's jobs can be made, can run, and can return their metrics."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from boinc_bridge.doctor.deployment import Deployment
from boinc_bridge.findings import Finding, Severity
from boinc_bridge.options import Names
from boinc_bridge.program_checks import on_project
from boinc_bridge.project import is_on
from boinc_bridge.staging import size_of
from boinc_bridge.submission import Refusal, Submitter
from boinc_bridge.uploads import STDOUT_NAMES
from generator import Jobs, Study
from generator.forecasts.loading import with_job_forecasts
from generator.programs.scoring import SCORE
from specs import InputError, Spec
from specs.spec import MEASURED

_SAMPLE_JOBS = 200
_DAY, _SHORT_SECONDS, _MOSTLY_OVERHEAD_SECONDS = 86400, 600, 10
_ENOUGH_RESULTS = 10
_MAX_NBYTES = re.compile(rb"<max_nbytes>\s*([^<\s]*)")


def findings(deployment: Deployment) -> Iterator[Finding]:
    """Builds some jobs, without sending them."""
    spec, project, options = deployment.spec, deployment.project, deployment.options
    try:
        names = Names(options.name_prefix or spec.application, "0" * 8)
        submitter = Submitter(spec, project, options, names)
        jobs = sample_jobs(spec)
        orders = list(submitter.orders(jobs))
    except InputError as error:
        fix = "correct that; docs/boinc.md shows templates to start from"
        yield Finding(Severity.FATAL, str(error), fix)
        return
    for refusal in [order for order in orders if isinstance(order, Refusal)][:1]:
        yield Finding(Severity.FATAL, f"a job cannot be sent: {refusal.reason}", "change the spec")
    template = submitter.input_template
    if (quorum := int(template.own.get("min_quorum", 1))) > spec.quorum:
        yield Finding(
            Severity.WARNING,
            f"{template.path} asks for a quorum of {quorum}, and the spec's {spec.quorum} "
            "replaces it",
            f"add @quorum {quorum} to keep it",
        )
    if not deployment.has_runner:
        yield from _sources(deployment, submitter.output_template.path)
        yield from _standard_error(deployment)
    yield from _output_limits(deployment, submitter.output_template.path)
    yield from _disk(deployment, submitter, jobs)
    if seconds := _unit_seconds(deployment, jobs):
        yield from _short_units(deployment, seconds)
    yield from on_project(spec, project, submitter, jobs)


def sample_jobs(spec: Spec) -> Jobs:
    """Random jobs, half of which get any empty choice or case cell that the command uses."""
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


def _sources(deployment: Deployment, template: Path) -> Iterator[Finding]:
    spec, returned = deployment.spec, {*deployment.output_names, "stderr"}
    if returned & set(STDOUT_NAMES):
        returned.add("stdout")
    if spec.score:
        returned.add(SCORE)
    for metric in spec.metrics:
        if metric.marker and (source := metric.marker.source) not in returned:
            fix = f"add an output with <open_name>{source}</open_name> to {template}"
            if source == "stdout":
                fix += ", and <stdout_filename>stdout</stdout_filename> to the wrapper's job.xml"
            problem = f"{metric.name} is read from {source}, which hosts do not return"
            yield Finding(Severity.FATAL, problem, fix)


def _standard_error(deployment: Deployment) -> Iterator[Finding]:
    files = deployment.output_names
    if not deployment.project.flag("dont_store_success_stderr") or "stderr" in files:
        return
    read = [metric for metric in deployment.spec.reported_metrics if metric.name not in MEASURED]
    marked = [each.name for each in read if each.marker and each.marker.source == "stderr"]
    plain = [each.name for each in read if not each.marker]
    erased = "<dont_store_success_stderr> erases the standard error of every job that succeeds"
    fix = "remove that from config.xml, or have the program write its metrics to an output file"
    if lost := marked or ([] if files else plain):
        yield Finding(Severity.FATAL, f"{erased}, and {lost[0]} is read from there", fix)
    elif plain:
        yield Finding(Severity.WARNING, f"{erased}, so {plain[0]} is lost if printed there", fix)


def _output_limits(deployment: Deployment, template: Path) -> Iterator[Finding]:
    outputs = deployment.output_template.iter("file_info")
    limits = [(output.findtext("max_nbytes") or "").strip() for output in outputs]
    if any(not limit.strip("0.") for limit in limits):
        yield Finding(
            Severity.ERROR,
            f"an output of {template} has no <max_nbytes> above 0, so clients fail every job that "
            "writes to it",
            "give each <file_info> one, such as <max_nbytes>1e8</max_nbytes>",
        )
        return
    results = deployment.tables.results if deployment.tables else []
    exceeded = (_MAX_NBYTES.findall(each.limits_exceeded or b"") for each in results)
    # Those that ran under other limits say nothing of today's.
    if limits and (count := list(exceeded).count([limit.encode() for limit in limits])):
        yield Finding(
            Severity.ERROR if 2 * count > len(results) else Severity.WARNING,
            f"{count} of the app's last {len(results)} results failed because an output was "
            "larger than its <max_nbytes>",
            f"raise it in {template}, and restart the daemon",
        )


def _disk(deployment: Deployment, submitter: Submitter, jobs: Jobs) -> Iterator[Finding]:
    """Whether @disk covers the inputs. A client counts those that it copies, and no links."""
    spec = deployment.spec
    if not spec.disk:
        return
    linked = {
        (reference.findtext("open_name") or "").strip()
        for reference in deployment.input_template.iter("file_ref")
        if not is_on(reference.find("copy_file")) and not deployment.has_runner
    }
    copies = 2 if deployment.has_runner else 1  # the runner copies them again, for each job
    spec = with_job_forecasts(spec, {reference.name for reference in spec.disk.references})
    assert spec.disk
    bounds = spec.disk.evaluate(spec.lookup(jobs.params, jobs.cases), len(jobs)).tolist()
    for call, bound in zip(submitter.calls(jobs), bounds, strict=True):
        copied = (content for name, content in call.files.items() if name not in linked)
        size = copies * sum(map(size_of, copied))
        if size > bound >= 1:
            yield Finding(
                Severity.ERROR,
                f"@disk comes to {bound:,.0f} bytes for a job whose inputs alone take {size:,}, so "
                "clients would stop it",
                "raise @disk above the inputs and all that the program writes, or remove it",
            )
            return


def _unit_seconds(deployment: Deployment, jobs: Jobs) -> float | None:
    """How long a work unit takes: as measured, or else as the spec says."""
    spec, results = deployment.spec, deployment.tables.results if deployment.tables else []
    measured = [each.elapsed for each in results if each.succeeded and each.elapsed > 0]
    if len(measured) >= _ENOUGH_RESULTS:
        return statistics.fmean(measured)
    if deployment.sizes_bundles or not (spec.initial_length or spec.predict):
        return None
    bundle = spec.bundle if isinstance(spec.bundle, int) else 1
    return bundle * float(jobs.expected_flops.mean()) / spec.reference_speed


def _short_units(deployment: Deployment, seconds: float) -> Iterator[Finding]:
    project = deployment.project
    if seconds < _MOSTLY_OVERHEAD_SECONDS and not deployment.has_runner:
        yield Finding(
            Severity.WARNING,
            f"jobs take about {seconds:.3g} s. A host spends a second or two on starting each, and "
            "BOINC's wrapper times them only to a second, so cpu_time and elapsed say little",
            "make an app with `kotree setup`, which bundles short jobs and times each one",
        )
    # Each valid result raises a host's quota by one, but one error puts it back.
    # Bundles that we size are short only for each core's first hundred units or so.
    quota = 0 if deployment.sizes_bundles else project.number("daily_result_quota")
    if 0 < quota < (needed := _DAY / max(seconds, 1)):  # no client starts more than one a second
        yield Finding(
            Severity.WARNING,
            f"work units take about {seconds:.3g} s, so a core can run {needed:,.0f} a day, and "
            f"<daily_result_quota> is {quota:,.0f}. After one failed job, a host that is past "
            "that gets no more until the next day",
            f"raise it to {2 * needed:.0f} in config.xml"
            + ", or use @bundle auto" * deployment.has_runner,
        )
    has_grace = project.number("report_grace_period") or project.number("grace_period_hours")
    if seconds < _SHORT_SECONDS and not has_grace:
        yield Finding(
            Severity.WARNING,
            "a young study of short jobs has deadlines of minutes, and BOINC sends a job out again "
            "if its result is seconds late",
            "set <report_grace_period>3600</report_grace_period> in config.xml",
        )
