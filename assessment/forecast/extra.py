"""torch, scikit-learn and LightGBM are optional."""

from importlib.util import find_spec

from specs import InputError

_DISTRIBUTIONS = {"lightgbm": "lightgbm", "sklearn": "scikit-learn", "torch": "torch"}


def require(module: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f"this needs {_DISTRIBUTIONS[module]}: install kotree's 'forecast' extra, "
            "with pip install '.[forecast]' in its checkout"
        )
