"""Forecasts of a column of telemetry, such as power or CPU load. Only the networks need torch."""
