"""`kotree validator`."""

import sys
from typing import Annotated

from typer import Option

from kotree_cli import flags, text


def validator(
    spec_file: flags.SpecFile,
    project_dir: flags.ProjectDir,
    reject_unreadable: Annotated[
        bool,
        Option(
            "--reject-unreadable",
            help="Send a job to another host if its output files give no metric at all.",
        ),
    ] = False,
    json: flags.Json = False,
) -> None:
    """Write a BOINC validator that compares a spec's metrics.

    Two results agree if they are within each metric's tolerance. It also prints the validator's
    <daemon> entry for config.xml.
    """
    from boinc_bridge.doctor import daemon_entry
    from boinc_bridge.project import Project
    from boinc_bridge.validator import Validator
    from specs import load_spec

    spec = load_spec(spec_file)
    made = Validator(spec, Project(project_dir), reject_unreadable=reject_unreadable)
    made.install()
    entry = daemon_entry(made.words, f"validator_{spec.application}")
    scripts = [str(path) for path in made.scripts]
    if json:
        text.print_json({"scripts": scripts, "not_compared": made.unseen, "daemon": entry})
        return
    for name in made.unseen:
        print(
            f"warning: {name} is in no output file, so only the daemon compares it", file=sys.stderr
        )
    for name in made.maybe_scored:
        print(
            f"warning: a validator cannot run @score, so {name} is compared only if an output "
            "file gives it",
            file=sys.stderr,
        )
    if made.maybe_in_stderr and len(made.maybe_in_stderr) == len(made.compared):
        print(
            "warning: the scripts never see standard error. If the program prints its metrics "
            "there, they would reject honest results, so keep sample_trivial_validator",
            file=sys.stderr,
        )
    print(f"Wrote {' and '.join(scripts)}.")
    print(
        "The daemon compares replicas under any validator. With this one, a wrong result also "
        "gets no credit, and BOINC sends another copy at once."
    )
    print(f"For <daemons> in config.xml, in place of the app's present validator:\n{entry}")
