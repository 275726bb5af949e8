"""What a table of telemetry looks like. The results are plain values, ready to be rendered."""

from assessment.characterize.correlations import STRONG, Correlations
from assessment.characterize.distributions import Distribution
from assessment.characterize.profiles import Slot
from assessment.characterize.summary import Target, TelemetrySummary, characterize

__all__ = [
    "STRONG",
    "Correlations",
    "Distribution",
    "Slot",
    "Target",
    "TelemetrySummary",
    "characterize",
]
