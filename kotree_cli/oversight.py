"""The commands that watch over a study while its daemon runs."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kotree_cli import flags, render

if TYPE_CHECKING:
    from generator.store.hosts import HostReport


def status(
    check: Annotated[
        bool,
        Option("--check", help="Print only what needs a person, and exit with 1 if anything does."),
    ] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Count a study's jobs, and say why those that did not succeed did not."""
    from generator.store.status import read_status
    from generator.store.stored import StoredStudy

    if check:
        _check(db, study, json)
        return
    with StoredStudy.open(db, study) as stored:
        found, pressed = read_status(stored), stored.load().pressed_bounds()
    if json:
        render.print_json(asdict(found) | {"pressed_bounds": pressed})
    else:
        print(render.status_text(found))
        print(render.pressed_text(pressed, stored.spec), end="")


def _check(db: str, study: str | None, json: bool) -> None:
    """Of every study, unless one is named. Silent if all is well, since cron mails any output."""
    from generator.store.problems import read_problems
    from generator.store.stored import StoredStudy, study_names

    problems = []
    for name in [study] if study else study_names(db):
        with StoredStudy.open(db, name) as stored:
            problems += [f"{name}: {problem}" for problem in read_problems(stored)]
    if json:
        render.print_json({"ok": not problems, "problems": problems})
    elif problems:
        print("\n".join(problems))
    raise Exit(1 if problems else 0)


def pause(db: flags.Db = flags.DEFAULT_DB, study: flags.WhichStudy = None) -> None:
    """Stop making jobs. Results are still collected and learned."""
    from generator.store import controls
    from generator.store.stored import StoredStudy

    with StoredStudy.open(db, study) as stored:
        controls.pause(stored)
    print(f"The study {stored.name} is paused from its next tick, until: kotree resume")


def resume(db: flags.Db = flags.DEFAULT_DB, study: flags.WhichStudy = None) -> None:
    """Make jobs again, whether a person paused the study or it paused itself."""
    from generator.store import controls
    from generator.store.stored import StoredStudy

    with StoredStudy.open(db, study) as stored:
        before = controls.read(stored)
        controls.resume(stored)
    paused = before.paused or before.alarm
    print(f"The study {stored.name} {'resumes at its next tick' if paused else 'was not paused'}.")


def hosts(
    everyone: Annotated[bool, Option("--all", help="List those that never disagreed too.")] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Show which hosts disagree with the others."""
    from generator.store.hosts import read_hosts
    from generator.store.stored import StoredStudy

    with StoredStudy.open(db, study) as stored:
        reports = read_hosts(stored)
    if json:
        render.print_json({"hosts": [asdict(report) for report in reports]})
        return
    odd = [report for report in reports if report.stands_out]
    confirmed = sum(report.standing == "confirmed" for report in reports)
    print(
        f"{render.counted(len(reports), 'host')} reported; {confirmed:,} confirmed by another "
        f"user, {sum(bool(report.outvoted) for report in reports):,} outvoted at least once."
    )
    if shown := reports if everyone else odd:
        print(_table(shown))


def distrust(
    host: Annotated[int, Argument(min=0, max=2**63 - 1, help="BOINC's id of the host.")],
    undo: Annotated[bool, Option("--undo", help="Let its results count again.")] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
) -> None:
    """Withdraw all that a host has reported, and will. Nothing is deleted."""
    from generator.store import rulings
    from generator.store.stored import StoredStudy

    with StoredStudy.open(db, study) as stored:
        if undo:
            rulings.trust_again(stored, host)
            print(f"The results of host {host} count again.")
        else:
            outcomes = render.counted(rulings.distrust(stored, host), "outcome")
            print(f"Withdrew {outcomes} of host {host}. To undo: kotree distrust {host} --undo")


def _table(reports: "list[HostReport]") -> str:
    from kotree_cli.text_tables import tabulated

    rows = (["" if cell is None else cell for cell in astuple(report)] for report in reports)
    return tabulated(list(asdict(reports[0])), rows)
