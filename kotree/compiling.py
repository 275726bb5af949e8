"""How the small functions inside a Numba kernel are compiled."""

from collections.abc import Callable
from typing import TypeVar

from kotree.caching import cached_njit

_Function = TypeVar("_Function", bound=Callable[..., object])


def compiled_helper(function: _Function) -> _Function:
    """Compiles a function that allocates nothing, and is inlined in any kernel that calls it.

    Counting references to every array that it is handed would make them four times slower, and
    `_nrt=False` is how Numba's own library avoids that.
    """
    return cached_njit(forceinline=True, error_model="numpy", _nrt=False)(function)
