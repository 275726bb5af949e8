"""Fleets that need no BOINC server."""
