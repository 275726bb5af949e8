"""`kotree doctor`."""

import sys
from dataclasses import asdict

from typer import Exit

from kotree_cli import flags, text


def doctor(
    spec_file: flags.SpecFile,
    project_dir: flags.ProjectDir,
    assimilate: flags.Mode = flags.Assimilate.OWN,
    name_prefix: flags.NamePrefix = None,
    batch: flags.Batch = None,
    priority: flags.Priority = None,
    archive: flags.ArchiveDir = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudy = None,
    json: flags.Json = False,
) -> None:
    """Check a spec against a BOINC project, and print the <daemon> entry. Exits 1 on an error."""
    from boinc_bridge.doctor import daemon_entry, examine
    from boinc_bridge.findings import Finding, Severity
    from boinc_bridge.options import Options
    from boinc_bridge.project import Project
    from generator.store.database import database_url, without_password
    from specs import load_spec

    spec, project = load_spec(spec_file), Project(project_dir)
    options = Options(assimilate == flags.Assimilate.WATCH, name_prefix, batch, priority, archive)
    findings = examine(spec, project, options)
    url = database_url(db)
    if without_password(url) != url:
        problem = "the entry leaves out our database's password, which any process list would show"
        fix = "put it in the ~/.pgpass of the project's owner"
        findings.append(Finding(Severity.WARNING, problem, fix))
    # A daemon starts in another directory, with another PATH.
    words = [sys.executable, "-m", "kotree_cli", "daemon", str(spec_file.absolute())]
    chosen = {
        "--project": project.directory,
        "--db": without_password(url).render_as_string(),
        "--study": study,
        "--assimilate": assimilate if options.watch else None,
        "--name-prefix": name_prefix,
        "--batch": batch,
        "--priority": priority,
        "--archive": archive and archive.absolute(),
    }
    words += [str(word) for pair in chosen.items() if pair[1] is not None for word in pair]
    entry = daemon_entry(words, study or spec.application)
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
