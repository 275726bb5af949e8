"""Finding what a command names beside the spec, and filling the folder that it runs in."""

import os
import re
import shutil
from collections.abc import Container, Mapping
from pathlib import Path

from specs import InputError, Spec

_SCRIPTS = (".py", ".sh", ".r", ".jl", ".pl", ".rb", ".js", ".m", ".jar")
_SHELL_SEPARATOR = re.compile(r"""[\s;&|<>()'"`]+""")


def find_program(spec: Spec, word: str, directive: str) -> str:
    """Its absolute path. It is looked for beside the spec, and then on `PATH`."""
    beside = spec.directory / word
    if found := shutil.which(beside.absolute()) or ("/" not in word and shutil.which(word)):
        return os.path.abspath(found)
    if os.path.isfile(beside):
        raise InputError(f"{beside} is not executable: chmod +x it, or name its interpreter")
    place = "" if "/" in word else " or on PATH"
    raise InputError(f"the program '{word}' of {directive} is not at {beside}{place}")


def is_script(word: str) -> bool:
    return word.lower().endswith(_SCRIPTS)


def locate(
    spec: Spec, words: list[str], directive: str, own: Container[str]
) -> tuple[list[str], dict[str, Path]]:
    """The command as it runs in a folder, and the files beside the spec to copy there.

    A word that is one of the folder's `own` names is left alone.
    """
    located, copies = [find_program(spec, words[0], directive)], {}
    for word in words[1:]:
        beside, name = spec.directory / word, os.path.normpath(word)
        is_beside = _is_beside(spec, word, own)
        # A script runs where it is, among the modules that it imports. Other files are copied, so
        # that a job which writes to one harms neither the user nor other jobs.
        stays = is_beside and (is_script(name) or name.startswith(".."))
        located.append(str(beside.absolute()) if stays else word)
        if is_beside and not stays:
            copies[name] = beside
    return located, copies


def portable(
    spec: Spec, words: list[str], own: Container[str]
) -> tuple[list[str], dict[str, Path]]:
    """As `locate`, for a computer that cannot see our disk, so every file goes in the folder.

    A script takes along the files of its kind beside it, since it may import them.
    """
    located, copies = [], {}
    for position, word in enumerate(words):
        beside, name = spec.directory / word, os.path.normpath(word)
        if _is_beside(spec, word, own) and (position or os.access(beside, os.X_OK)):
            name = name.replace("../", "_up/")
            word = f"./{name}" if not position else name if "../" in word else word
            copies[name] = beside
            for module in _modules_beside(beside) if is_script(name) else ():
                copies[str(Path(name).parent / module.relative_to(beside.parent))] = module
        located.append(word)
    return located, copies


def _is_beside(spec: Spec, word: str, own: Container[str]) -> bool:
    is_ours = not os.path.isabs(word) and os.path.normpath(word) not in own
    # Path.is_file would raise on an overlong word.
    return is_ours and os.path.isfile(spec.directory / word)


def _modules_beside(script: Path) -> list[Path]:
    packages = (init.parent for init in script.parent.glob("*/__init__.py"))
    inner = (module for package in packages for module in package.rglob(f"*{script.suffix}"))
    return [path for path in (*script.parent.glob(f"*{script.suffix}"), *inner) if path.is_file()]


def fill(folder: Path, files: Mapping[str, Path | bytes]) -> None:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, target)
        else:
            target.write_bytes(content)


def hint_at_input(spec: Spec, words: list[str], folder: Path, message: str) -> str:
    """Advice, if a failure's message names a file that is inside a word, as after `sh -c`."""
    for word in filter(_SHELL_SEPARATOR.search, words[1:]):
        for part in _SHELL_SEPARATOR.split(word):
            name = os.path.normpath(part)
            if (
                os.path.basename(name) in message
                and os.path.isfile(spec.directory / name)
                and not os.path.lexists(folder / name)
            ):
                return f"; {name} is not in the job's folder, so add: @input {name} file {name}"
    return ""
