"""`kotree doctor`."""

from dataclasses import asdict
from tempfile import TemporaryDirectory

from typer import Exit

from kotree_cli import flags, text
from kotree_cli.daemon_options import DaemonCall, with_daemon_options


@with_daemon_options
def doctor(call: DaemonCall, json: flags.Json = False) -> None:
    """Check specs against a BOINC project, and change nothing.

    It exits with 1 if it finds an error. It also prints a <daemon> entry for config.xml, which has
    the options of kotree daemon that you give here.
    """
    from boinc_bridge.doctor import daemon_entry, examine, store
    from boinc_bridge.findings import gravest_first
    from boinc_bridge.project import Project
    from generator import Study
    from generator.store.spec_files import SpecFiles
    from specs import load_spec

    given = call.values
    specs, project = [load_spec(path) for path in call.spec_files], Project(given["project_dir"])
    findings = list(store.findings(given["db"], project))
    # Both refuse what the daemon would. Opening the real database could migrate it.
    with TemporaryDirectory() as empty:
        SpecFiles(call.spec_files, f"{empty}/none.db", given["study"])
    for spec in specs:
        if given["policy"]:
            Study(spec, given["policy"], sampler=given["sampler"])
        findings += examine(spec, project, call.options, confirm=given["confirm"])
    findings = gravest_first(findings)
    entry = daemon_entry(call.words, (given["study"] or [specs[0].application])[0])
    ok = not any(finding.is_grave for finding in findings)
    if json:
        text.print_json({"ok": ok, "findings": [asdict(f) for f in findings], "daemon": entry})
    else:
        for finding in findings:
            print(f"{finding.severity}: {finding.problem}\n  fix: {finding.fix}")
        paths = {str(path.absolute()) for path in call.spec_files}
        is_installed = any(paths & {*command.words} for command in project.commands)
        print(
            "The set-up is sound." if ok else "Fix the above first.",
            "config.xml already runs a daemon for this. With the options given here, it would be:"
            if is_installed
            else "For <daemons> in config.xml:",
        )
        print(entry)
    raise Exit(0 if ok else 1)
