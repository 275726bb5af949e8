"""A BOINC project as a fleet, and the daemon. Only this package knows BOINC's tables and files."""

__all__: list[str] = []
