"""Cheap runs that screen settings for dear ones. Only full fidelity gives the answer."""

from generator.objectives.fidelity.objective import Fidelity

__all__ = ["Fidelity"]
