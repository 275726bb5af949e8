"""`kotree setup`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from kotree_cli.daemon_options import DaemonCall, with_daemon_options

if TYPE_CHECKING:
    from boinc_bridge.setup.daemon_line import DaemonRequest


@with_daemon_options
def setup(
    call: DaemonCall,
    wrapper: Annotated[
        list[str] | None,
        Option(metavar="[PLATFORM=]PATH", help="BOINC's wrapper, once for each platform."),
    ] = None,
    program: Annotated[
        list[str] | None,
        Option(
            metavar="[PLATFORM[__CLASS]=]PATH",
            help="The program for a platform and plan class; by default, that of @command.",
        ),
    ] = None,
    file: Annotated[
        list[str] | None,
        Option(
            metavar="[PLATFORM=]PATH", help="A library, module or folder to go with the program."
        ),
    ] = None,
    apply: Annotated[bool, Option("--apply", help="Make the changes.")] = False,
) -> None:
    """Set up a spec's program as an app of a BOINC project.

    Without --apply, it only prints its plan. It remembers the files that it was given, and can be
    run again. The options of kotree daemon go into the daemon's entry in config.xml, where --db is
    by default kotree.db in the project.
    """
    from boinc_bridge.doctor import examine, store
    from boinc_bridge.project import Project
    from boinc_bridge.setup import apply as applying
    from boinc_bridge.setup import report
    from boinc_bridge.setup.plan import make_plan
    from boinc_bridge.setup.sources import Named
    from generator import Study
    from specs import InputError, load_spec
    from specs.errors import printable

    if len(call.spec_files) > 1:
        raise InputError("set up one spec at a time; each joins the same daemon")
    spec, project = load_spec(call.spec_files[0]), Project(call.values["project_dir"])
    if "db" not in call.given:
        call = replace(call, values=call.values | {"db": f"{project.directory}/kotree.db"})
    if policy := call.values["policy"]:
        Study(spec, policy, sampler=call.values["sampler"])  # refuses what the daemon would
    named = Named(program or (), wrapper or (), file or ())
    with applying.alone_in(project):
        plan = make_plan(spec, project, named, _request(call))
        for line in (*report.steps(plan), *(f"warning: {each}" for each in plan.warnings)):
            print(printable(line), flush=True)
        if plan.is_empty:
            print(f"The project is set up for {spec.application}; nothing needs to change.")
        elif not apply:
            for pid_file in plan.restarts:
                print(f"You must then restart the daemon {pid_file.stem}; setup will say how.")
            print("Nothing was changed. Add --apply to do this.")
        if not apply:
            return
        if backup := applying.apply(plan):
            print(f"The files as they were are in {backup}.")
    project = Project(project.directory)
    findings = [
        *store.findings(call.values["db"], project),
        *examine(spec, project, call.options, confirm=call.values["confirm"]),
    ]
    # Restarts are no findings here, since their commands are printed below.
    findings = [each for each in findings if not (plan.restarts and each.fix.startswith("restart"))]
    for finding in findings:
        print(f"{finding.severity}: {finding.problem}\n  fix: {finding.fix}")
    is_sound = not any(finding.is_grave for finding in findings)
    done = "Done." if is_sound else "Done, but fix the above first."
    if plan.restarts or any(edit.path == project.config_path for edit in plan.edits):
        names = " and ".join(pid_file.stem for pid_file in plan.restarts)
        print(f"{done} Then {f'restart {names}, and ' if names else ''}start the new daemons:")
        print("\n".join(f"  {command}" for command in report.next_commands(plan)))
    elif not plan.is_empty:
        print(f"{done} Nothing needs a restart.")
    raise Exit(0 if is_sound else 1)


def _request(call: DaemonCall) -> "DaemonRequest":
    from boinc_bridge.setup.daemon_line import DaemonRequest, Flag, parse_line

    flags = {
        spelling: Flag(parameter.name, not parameter.is_flag)
        for parameter in call.parameters
        if parameter.param_type_name == "option"
        for spelling in (*parameter.opts, *parameter.secondary_opts)
    }
    line = parse_line(call.words, flags)
    assert line
    given = call.given & {flag.name for flag in flags.values()}
    return DaemonRequest(line, given - {"project_dir"}, flags)
