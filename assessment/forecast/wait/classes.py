"""The slides' five classes of wait."""

import numpy as np

from specs.arrays import Floats, Ints

CLASS_NAMES = ("under 1 min", "1 to 10 min", "10 min to 1 h", "1 to 10 h", "10 h or more")
CLASSES = len(CLASS_NAMES)
EDGES = (60.0, 600.0, 3600.0, 36000.0)


def class_of(waits: Floats) -> Ints:
    """From 0. Users see them from 1."""
    return np.digitize(waits, EDGES)
