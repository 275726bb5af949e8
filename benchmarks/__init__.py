"""Measurements, each beside its rival in one run. docs/results.md leads to their figures."""
