"""The spec of a study that kotree 0.1.0 began, with cases that today's reader would refuse."""

from contextlib import suppress
from pathlib import Path

from generator.store.reader import StudyReader, study_names
from specs import InputError, KotreeError, Spec, load_spec
from specs.files import read_text
from specs.parser import load_with_cases


def spec_to_continue(path: Path, address: str, study: str | None) -> Spec:
    """Loads a spec. A file of cases that is still what the study stored is read as it was then."""
    try:
        return load_spec(path)
    except InputError:
        with suppress(KotreeError):
            for name in [study] if study else study_names(address, read_only=True):
                if spec := _with_stored_cases(path, address, name, is_named=bool(study)):
                    return spec
        raise


def _with_stored_cases(path: Path, address: str, name: str, *, is_named: bool) -> Spec | None:
    with suppress(InputError), StudyReader.open(address, name, read_only=True) as stored:
        if cases := stored.spec.cases:
            spec = load_with_cases(path, cases.content)
            file = spec.cases and spec.directory / spec.cases.table.source
            if file and read_text(file) == cases.content and (is_named or spec.application == name):
                return spec
    return None
