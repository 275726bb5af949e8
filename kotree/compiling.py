"""How the small functions inside a Numba kernel are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., object])


def compiled_helper(function: _Function) -> _Function:
    """Compiles a function that allocates nothing, and is inlined in any kernel that calls it.

    Counting references to every array that it is handed would make them four times slower, and
    `_nrt=False` is how Numba's own library avoids that.
    """
    options: dict[str, Any] = {"forceinline": True, "error_model": "numpy", "_nrt": False}
    return cast("_Function", njit(cache=True, **options)(function))
