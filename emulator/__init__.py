"""An emulated BOINC project as a fleet, its volunteers, and campaigns of many runs."""

from emulator.fleet import Totals
from emulator.rehearsal import rehearse

__all__ = ["Totals", "rehearse"]
