"""Which of BOINC's platforms a file is for, and what it needs of a volunteer's computer."""

import re
import shutil
import subprocess
from pathlib import Path

_ELF = {
    (1, 3): "i686-pc-linux-gnu",
    (2, 62): "x86_64-pc-linux-gnu",
    (1, 40): "arm-unknown-linux-gnueabihf",
    (2, 183): "aarch64-unknown-linux-gnu",
}
_PE = {0x14C: "windows_intelx86", 0x8664: "windows_x86_64", 0xAA64: "windows_arm64"}
_MACH_O = {0x1000007: "x86_64-apple-darwin", 0x100000C: "arm64-apple-darwin"}
_MACH_O_MAGIC, _UNIVERSAL_MAGIC = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
# A 64-bit host of these runs the 32-bit platform's programs too.
_ALSO_RUNS = {"x86_64-pc-linux-gnu": "i686-pc-linux-gnu", "windows_x86_64": "windows_intelx86"}
# The C library's parts, zlib and GCC's support library; and Windows' own.
_ON_EVERY_HOST = re.compile(
    r"(lib(c|m|dl|rt|pthread|util|resolv|z|gcc_s)|ld-linux[\w-]*)\.so\.\d+"
    r"|(kernel32|user32|gdi32|advapi32|shell32|shlwapi|ole32|oleaut32|ws2_32|ntdll|msvcrt|psapi"
    r"|bcrypt|ucrtbase|api-ms-win-.*)\.dll",
    re.IGNORECASE,
)


def has_shell(platform: str) -> bool:
    """Whether its hosts have a POSIX /bin/sh. Android's and old Solaris's do not."""
    return bool(re.search("linux|darwin|bsd", platform)) and "android" not in platform


def is_binary(path: Path) -> bool:
    return _head(path).startswith((b"\x7fELF", b"MZ", _MACH_O_MAGIC, _UNIVERSAL_MAGIC))


def platform_of(path: Path) -> str | None:
    """By its header. None for a script, a universal binary, or a processor that we do not know."""
    head = _head(path)

    def number(start: int, size: int) -> int:
        return int.from_bytes(head[start : start + size], "little")

    if head.startswith(b"\x7fELF"):
        return _ELF.get((number(4, 1), number(18, 2)))
    if head.startswith(b"MZ"):
        return _PE.get(number(number(60, 4) + 4, 2))
    return _MACH_O.get(number(4, 4)) if head.startswith(_MACH_O_MAGIC) else None


def may_run(path: Path, platform: str) -> bool:
    """False only if the header rules it out. It does not tell Linux from Android or a BSD."""
    own = platform_of(path)
    if own is None or own in (platform, _ALSO_RUNS.get(platform)):
        return True
    if platform in {*_ELF.values(), *_PE.values(), *_MACH_O.values()}:
        return False
    return all((system in own) == (system in platform) for system in ("windows", "darwin"))


def first_line(path: Path) -> bytes:
    return _head(path).partition(b"\n")[0]


def needs(path: Path) -> tuple[list[str], tuple[int, ...]] | None:
    """Its shared libraries that a host may lack, and the least glibc; or None if we cannot tell."""
    if not shutil.which("objdump"):
        return None
    listed = subprocess.run(["objdump", "-p", path.absolute()], capture_output=True, check=False)
    if listed.returncode:
        return None
    text = listed.stdout.decode(errors="replace")
    libraries = re.findall(r"(?m)^\s*(?:NEEDED|DLL Name:)\s+(\S+)", text)
    glibcs = re.findall(r"GLIBC_(\d+)\.(\d+)", text.partition("Version References:")[2])
    return (
        [name for name in libraries if not _ON_EVERY_HOST.fullmatch(name)],
        max((tuple(map(int, version)) for version in glibcs), default=()),
    )


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)
