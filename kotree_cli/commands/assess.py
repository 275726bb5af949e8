"""`kotree assess`."""

import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags, text

if TYPE_CHECKING:
    from assessment import Assessment


def assess(
    project_dir: Annotated[
        Path | None, Option("--project", metavar="DIR", help="Read a live BOINC project.")
    ] = None,
    app: Annotated[str | None, Option(metavar="NAME", help="Only this app of the project.")] = None,
    recording: Annotated[
        Path | None,
        Option(metavar="DIR", help="Read a folder of a project's logs and table dumps."),
    ] = None,
    requests: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table of requests for work: time, flops requested, flops assigned. It goes "
            "with --jobs and --timeouts.",
        ),
    ] = None,
    jobs: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table of returned jobs: id, flops, CPU time, time sent, time collected.",
        ),
    ] = None,
    timeouts: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table of overdue jobs: id, flops, time sent, deadline."),
    ] = None,
    window: Annotated[
        float | None,
        Option(
            metavar="HOURS",
            min=0.01,
            callback=flags.finite,
            help="How far back to look; by default 24 for a project, and everything for files.",
        ),
    ] = None,
    reference_speed: Annotated[
        float,
        Option(
            metavar="FLOPS",
            min=1,
            callback=flags.finite,
            help="The speed of the core in whose seconds the answer is given.",
        ),
    ] = 2.5e9,
    json: flags.Json = False,
) -> None:
    """Say how much work a BOINC project should keep queued.

    That amount is called CPU_t. Give --project, or --recording, or all of --requests, --jobs and
    --timeouts.
    """
    import assessment
    from assessment import read_logs
    from assessment.assessor import DEFAULT_WINDOW, Assessor
    from specs import InputError

    tables = (requests, jobs, timeouts)
    seconds = window and 3600 * window
    if requests and jobs and timeouts and not (project_dir or recording):
        records = read_logs(requests, jobs, timeouts)
        found = assessment.assess(records, reference_speed, seconds)
    elif recording and not (project_dir or any(tables)):
        from boinc_bridge.records import read_recording

        records = read_recording(recording, reference_speed)
        found = assessment.assess(records, reference_speed, seconds)
    elif project_dir and not (recording or any(tables)):
        from boinc_bridge.project import Project
        from boinc_bridge.records import read_project

        now, seconds = time.time(), seconds or DEFAULT_WINDOW
        records = read_project(Project(project_dir), app, now - seconds, reference_speed)
        found = Assessor(reference_speed, seconds, None).assess(records, now)
    else:
        raise InputError(
            "give --project, or --recording, or all of --requests, --jobs and --timeouts"
        )
    if app and not project_dir:
        print("kotree: warning: --app needs --project, so all apps count", file=sys.stderr)
    if json:
        text.print_json(asdict(found))
    else:
        print(_text(found))


def _text(found: "Assessment") -> str:
    def flops(value: float | None) -> str:
        return "none" if value is None else f"{value:.3g} flops"

    unsatisfied = f"{found.unsatisfied_requests:,}"
    if found.inferred_unsatisfied_requests:
        unsatisfied += f" ({found.inferred_unsatisfied_requests:,} inferred)"
    answers = [
        ("CPU_t, the work to keep queued", f"{text.duration(found.cpu_t)} on the reference core"),
        ("longest sensible job", flops(found.max_job_flops) if found.max_job_flops else "no limit"),
        ("deadline factor", f"{found.deadline_factor:.2f}"),
    ]
    inputs = [
        ("requests", f"{found.requests:,}"),
        ("unsatisfied", unsatisfied),
        ("mean work assigned", flops(found.mean_assigned_flops)),
        (
            "jobs distributed",
            f"{found.distributed:,}; 85th percentile {flops(found.p85_distributed_flops)}",
        ),
        (
            "returned in time",
            f"{found.returned:,}; lately {flops(found.finished_flops_per_second)} a second",
        ),
        ("timed out", f"{found.timed_out:,}; 85th percentile {flops(found.p85_timed_out_flops)}"),
    ]
    return f"Assessment:\n{text.aligned(answers)}\nFrom:\n{text.aligned(inputs)}"
