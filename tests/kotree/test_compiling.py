import pytest
from numba import config
from numba.core.cpu import CPUTargetOptions

from kotree import compiling


def double(x):
    return 2 * x


@pytest.mark.skipif(config.DISABLE_JIT, reason="nothing is compiled")
def test_helpers_compile_with_or_without_numbas_private_option(monkeypatch):
    monkeypatch.setattr(compiling, "cached_njit", compiling.njit)
    assert compiling.compiled_helper(double).targetoptions["_nrt"] is False
    monkeypatch.setattr(compiling, "has_option", compiling.has_option.__wrapped__)
    [owner] = [kind for kind in CPUTargetOptions.__mro__ if "_nrt" in vars(kind)]
    monkeypatch.delattr(owner, "_nrt")
    assert compiling.compiled_helper(double)(21) == 42
