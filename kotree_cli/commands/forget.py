"""`kotree forget`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kotree_cli import flags, text

if TYPE_CHECKING:
    from generator.store.reader import Forgetting, StudyReader


def forget(
    failed: Annotated[
        bool, Option("--failed", help="Forget the jobs that have failed or been set aside so far.")
    ] = False,
    before_edit: Annotated[
        bool, Option("--before-edit", help="Forget the jobs from before the spec's latest edit.")
    ] = False,
    version: Annotated[
        str | None,
        Option(
            metavar="V", help="Forget the results that version V of the app gave, or will give."
        ),
    ] = None,
    undo: Annotated[
        bool, Option("--undo", help="With one of the above, let those results count again.")
    ] = False,
    spec_file: Annotated[
        Path | None,
        Option(
            "--spec",
            metavar="SPEC",
            help="Take in this edited spec first, if no command has read the edit yet.",
        ),
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
) -> None:
    """Ignore some results, so that their jobs can run again.

    The search no longer learns from them, but nothing is deleted.
    """
    from generator.store import controls, forgetting, versions
    from generator.store.continuing import spec_to_continue
    from generator.store.reader import StudyReader
    from generator.store.spec_files import default_name
    from generator.store.writer import StudyWriter
    from specs import InputError

    if failed + before_edit + (version is not None) != 1:
        raise InputError("say what to forget, with one of --failed, --before-edit and --version")
    if version is not None:
        label = forgetting.version_label(version)
    else:
        label = forgetting.FAILED if failed else forgetting.BEFORE_EDIT
    opened: StudyReader
    if spec_file:
        spec = spec_to_continue(spec_file, db, study)
        name = study or default_name(spec_file, db, spec)
        opened = StudyWriter.claim(db, spec, name, create=False)
    else:
        opened = StudyReader.open(db, study)
    with opened as stored:
        if undo:
            print(f"Restored {text.counted(forgetting.undo(stored, label), 'job')}.")
            return
        if version is not None:
            chosen = forgetting.of_version(stored, version)
        else:
            chosen = forgetting.failures(stored) if failed else _before_edit(stored)
        if count := forgetting.forget(stored, chosen):
            print(f"Forgot {text.counted(count, 'job')}. To undo: kotree forget --{label} --undo")
        else:
            print("There is no such job left to forget.")
        if versions.number(version) != versions.UNKNOWN:
            is_newest = controls.read(stored).app_version == version
            warning = " It is the app's newest, so nothing is learned until there is another."
            print(f"Later results of version {version} will not count.{warning * is_newest}")


def _before_edit(stored: "StudyReader") -> "list[Forgetting]":
    """The jobs from before the latest edit that the study has seen. It prints that edit too."""
    from generator.store import forgetting
    from specs import InputError

    if not (edits := forgetting.edits(stored)):
        raise InputError(
            f"the study '{stored.name}' has seen no edit of its spec; "
            "if you have just made one, add --spec SPEC"
        )
    print("The latest edit that the study has seen:")
    print(text.aligned([change] for change in edits[-1].changes))
    return forgetting.before(edits[-1])
