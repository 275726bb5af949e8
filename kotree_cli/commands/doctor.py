"""`kotree doctor`."""

from dataclasses import asdict

from typer import Exit

from kotree_cli import flags, text
from kotree_cli.daemon_options import DaemonCall, with_daemon_options


@with_daemon_options
def doctor(call: DaemonCall, json: flags.Json = False) -> None:
    """Check specs against a BOINC project, and print the <daemon> entry. Exits 1 on an error.

    It changes nothing. The daemon's options go into the entry.
    """
    from boinc_bridge.doctor import daemon_entry, examine
    from boinc_bridge.findings import Finding, Severity, gravest_first
    from boinc_bridge.project import Project
    from generator.store.database import database_url, without_password
    from specs import load_spec

    specs = [load_spec(path) for path in call.spec_files]
    project = Project(call.values["project_dir"])
    findings = [finding for spec in specs for finding in examine(spec, project, call.options)]
    url = database_url(call.values["db"])
    if without_password(url) != url:
        problem = "the entry leaves out our database's password, which any process list would show"
        fix = "put it in the ~/.pgpass of the project's owner"
        findings.append(Finding(Severity.WARNING, problem, fix))
    findings = gravest_first(findings)
    entry = daemon_entry(call.words, call.values["study"] or specs[0].application)
    ok = all(finding.severity == Severity.WARNING for finding in findings)
    if json:
        text.print_json({"ok": ok, "findings": [asdict(f) for f in findings], "daemon": entry})
    else:
        for finding in findings:
            print(f"{finding.severity}: {finding.problem}\n  fix: {finding.fix}")
        print(
            f"{'The set-up is sound.' if ok else 'Fix the above first.'} For <daemons> in "
            "config.xml:"
        )
        print(entry)
    raise Exit(0 if ok else 1)
