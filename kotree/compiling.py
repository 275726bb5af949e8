"""Compiling kernels with Numba, with a cache even for an account that can write almost nowhere."""

import fcntl
import logging
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, njit
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., object])
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
_log = logging.getLogger(__name__)


class _Notice(event.Listener):
    """Logs once when one of our kernels is compiled, and not merely loaded from the cache."""

    def __init__(self) -> None:
        self.kernels: set[object] = set()
        self._has_told = False

    def on_start(self, started: event.Event) -> None:
        if not self._has_told and started.data["dispatcher"].py_func in self.kernels:
            self._has_told = True
            _log.info("compiling kernels, which takes a while; later runs will find them cached")

    def on_end(self, ended: event.Event) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)  # type: ignore[no-untyped-call]


def cached_njit(**options: Any) -> Callable[[_Function], _Function]:
    """`njit(cache=True)`, except that it does not raise where Numba finds no folder to write to."""

    def decorate(function: _Function) -> _Function:
        _notice.kernels.add(function)
        return cast("_Function", _compile(function, options))

    return decorate


def _compile(function: Callable[..., object], options: dict[str, Any]) -> object:
    with suppress(RuntimeError):  # tries NUMBA_CACHE_DIR, then __pycache__, then ~/.cache
        return njit(cache=True, **options)(function)
    if folder := _private_folder():
        # Numba reads this only while it decorates, so other code keeps its own setting.
        settings: Any = config
        theirs, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
        try:
            with suppress(RuntimeError):
                return njit(cache=True, **options)(function)
        finally:
            settings.CACHE_DIR = theirs
    return njit(**options)(function)


@cache
def _private_folder() -> Path | None:
    """The cache holds code, so it must be where nobody else can write."""
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"kotree-numba-{os.geteuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if _is_private(folder):
            # Held until exit. systemd clears old folders from /tmp, but not locked ones.
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)
            return folder
    _log.warning(
        "there is no safe folder for compiled code, so every start is slow: set NUMBA_CACHE_DIR"
    )
    return None


def _is_private(folder: Path) -> bool:
    """Whether others can neither write to it, nor put another in its place."""
    own, parent, us = folder.lstat(), folder.parent.stat(), os.geteuid()
    return (
        stat.S_ISDIR(own.st_mode)
        and own.st_uid == us
        and not own.st_mode & _WRITABLE_BY_OTHERS
        and parent.st_uid in (0, us)
        and bool(parent.st_mode & stat.S_ISVTX or not parent.st_mode & _WRITABLE_BY_OTHERS)
    )


def compiled_helper(function: _Function) -> _Function:
    """Compiles a function that allocates nothing, and is inlined in any kernel that calls it.

    Counting references to every array that it is handed would make them four times slower, and
    `_nrt=False` is how Numba's own library avoids that. The option is private, so it may go.
    """
    uncounted = {"_nrt": False} if has_option("_nrt") else {}
    return cached_njit(forceinline=True, error_model="numpy", **uncounted)(function)


@cache
def has_option(name: str) -> bool:
    """Numba would refuse an unknown one only when it first compiles the function."""
    target = getattr(njit(lambda: None), "targetdescr", None)
    return hasattr(getattr(target, "options", None), name)
