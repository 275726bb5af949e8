"""Measurements, each beside its rival in one run. docs/results.md says how to run them."""
