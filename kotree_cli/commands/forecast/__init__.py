"""`kotree forecast`. A family's module is slow to import, and is imported only when it is run."""

from kotree_cli.commands.forecast.command import app

__all__ = ["app"]
