"""The `kotree` command.

Commands import the other packages inside their bodies, so that `--help` never waits for Numba.
"""

from kotree_cli.app import main

__all__ = ["main"]
