"""What a table of telemetry looks like. The results are plain values, ready to be rendered."""

from assessment.characterize.correlations import STRONG, Correlations
from assessment.characterize.distributions import Distribution
from assessment.characterize.portrait import Portrait, Target, characterize
from assessment.characterize.profiles import Slot

__all__ = ["STRONG", "Correlations", "Distribution", "Portrait", "Slot", "Target", "characterize"]
