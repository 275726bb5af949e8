"""What reports say about a stored study. Nothing here reads more as the study grows."""

from generator.insight.cells import Cells, cells_over_pairs
from generator.insight.effects import Effect, Effects, fit_effects
from generator.insight.forecasts import Comparison, compare_forecast
from generator.insight.sample import Sample, read_sample
from generator.insight.standing import RuledHost, Standing, read_ruled_hosts, read_standing
from generator.progress import Progress, Use
from generator.store.accuracy import length_accuracy, read_recent_lengths
from generator.store.digests import Digest
from generator.store.readings import Copies, Reading
from generator.store.readings import read as read_readings

__all__ = [
    "Cells",
    "Comparison",
    "Copies",
    "Digest",
    "Effect",
    "Effects",
    "Progress",
    "Reading",
    "RuledHost",
    "Sample",
    "Standing",
    "Use",
    "cells_over_pairs",
    "compare_forecast",
    "fit_effects",
    "length_accuracy",
    "read_readings",
    "read_recent_lengths",
    "read_ruled_hosts",
    "read_sample",
    "read_standing",
]
