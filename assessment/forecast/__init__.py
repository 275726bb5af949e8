"""Learned forecasts of power, CPU, energy, waits and cores. This imports no optional library."""

from assessment.forecast.kinds import load_model
from assessment.forecast.model_file import Card
from assessment.forecast.models import JobModel, Outlook, SeriesModel

__all__ = ["Card", "JobModel", "Outlook", "SeriesModel", "load_model"]
