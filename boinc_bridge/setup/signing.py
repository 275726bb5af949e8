"""Signatures for a version's files, from a key on the server or from one that is kept offline."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from boinc_bridge.project import Project
from boinc_bridge.setup.builds import File
from boinc_bridge.setup.tools import SetupError, run_tool
from specs.files import read_bytes
from specs.text import decode

_SIGNATURE = re.compile(r"([0-9a-f]+\n)+\.\n")


class Signer:
    """Finds or makes signatures. It checks each, since a wrong one would fail every job."""

    def __init__(self, project: Project, folder: Path) -> None:
        """Files wait in `folder` for the offline key."""
        self._project, self._folder = project, folder
        keys = project.directory / project.required("key_dir")
        self.private_key, self.public_key = keys / "code_sign_private", keys / "code_sign_public"

    @property
    def has_key(self) -> bool:
        return os.path.isfile(self.private_key) and os.access(self.private_key, os.R_OK)

    def found(self, files: Sequence[File]) -> dict[str, str]:
        """The valid signatures that there already are, by physical name."""
        signatures = {}
        for file in files:
            texts = (_tidy(decode(read_bytes(path))) for path in self._places(file))
            if text := next((text for text in texts if self._is_valid(file, text)), None):
                signatures[file.physical] = text
        return signatures

    def sign(self, file: File) -> str:
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(file.read())
            said = run_tool(self._project, "sign_executable", copy.name, self.private_key)[1]
        signature = _tidy(said)
        if not _SIGNATURE.fullmatch(signature):
            raise SetupError(f"bin/sign_executable could not sign {file.logical}: {said}")
        if not self._is_valid(file, signature):
            raise SetupError(f"{self.private_key} does not belong with {self.public_key}")
        return signature

    def ask_for(self, files: Sequence[File]) -> str:
        """Lays the files out, and says what to do with them."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for stale in self._folder.glob("kotree_*"):
            if stale.suffix != ".sig":
                stale.unlink()
        lines = [f"The signing key is offline, so these wait in {self._folder}:"]
        for file in files:
            (self._folder / file.physical).write_bytes(file.read())
            is_wrong = (self._folder / f"{file.physical}.sig").exists()
            note = f"; its .sig does not match {self.public_key}" if is_wrong else ""
            lines.append(f"  {file.physical} ({file.logical}{note})")
        names = shlex.join(file.physical for file in files)
        return "\n".join(
            [
                *lines,
                "Copy that folder to the computer with the key, and run this in it:",
                f"  for f in {names}; do",
                '      sign_executable "$f" PATH/TO/code_sign_private > "$f.sig"',
                "  done",
                "Copy the .sig files back into the folder, and run this command again.",
                "Until then, the project is as it was.",
            ]
        )

    def clear(self) -> None:
        """Removes the folder of files to sign. Released files keep their signatures beside them."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _places(self, file: File) -> Iterator[Path]:
        name = f"{file.physical}.sig"
        beside = [Path(f"{file.content}.sig")] if isinstance(file.content, Path) else []
        earlier = (self._project.directory / "apps").glob(f"*/*/*/{name}")
        return filter(Path.is_file, [self._folder / name, *beside, *earlier])

    def _is_valid(self, file: File, signature: str) -> bool:
        if not _SIGNATURE.fullmatch(signature):
            return False
        with tempfile.TemporaryDirectory() as name:
            copy, written = Path(name, "file"), Path(name, "signature")
            copy.write_bytes(file.read())
            written.write_text(signature)
            arguments = "-verify", copy, written, self.public_key
            return run_tool(self._project, "crypt_prog", *arguments)[0] == 0


def _tidy(signature: str) -> str:
    """The signature with Unix line ends, since it may have been saved on Windows."""
    return "".join(f"{line}\n" for line in signature.split())
