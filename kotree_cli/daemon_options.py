"""The daemon's arguments, for commands that take them in order to write its <daemon> entry."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Context

from kotree_cli import flags
from kotree_cli.commands.daemon import daemon

if TYPE_CHECKING:
    from boinc_bridge.options import Options

# With either, the daemon would exit at once.
_NOT_IN_AN_ENTRY = ("once", "dry_run")


@dataclass(frozen=True)
class DaemonCall:
    """What `kotree daemon` is to be given."""

    values: dict[str, Any]  # by the names of that function's parameters
    parameters: list[Any]  # as its parser describes them
    given: frozenset[str]  # the names of those that the user gave, and did not leave to a default

    @property
    def spec_files(self) -> list[Path]:
        return list(self.values["spec_files"])

    @property
    def options(self) -> "Options":
        from boinc_bridge.options import Options

        given = self.values
        return Options(
            watch=given["assimilate"] == flags.Assimilate.WATCH,
            name_prefix=given["name_prefix"],
            batch=given["batch"],
            priority=given["priority"],
            archive=given["archive"],
            archive_bytes=flags.read_archive_size(given["archive_size"]),
            credit=given["credit"],
            keywords=flags.read_keywords(given["keywords"]),
        )

    @property
    def words(self) -> list[str]:
        """A command that runs from any folder and with any PATH, and holds no password."""
        from generator.store.database import database_url, without_password

        db = without_password(database_url(self.values["db"])).render_as_string()
        words = [sys.executable, "-m", "kotree_cli", "daemon"]
        for parameter in self.parameters:
            if parameter.name == "db":
                words += [parameter.opts[0], db]
            else:
                words += _spelled(parameter, self.values[parameter.name])
        return words


def with_daemon_options(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the daemon's arguments in place of a command's first parameter, a `DaemonCall`."""
    own = list(inspect.signature(command).parameters.values())[1:]
    taken = {
        name: parameter
        for name, parameter in inspect.signature(daemon).parameters.items()
        if name not in _NOT_IN_AN_ENTRY
    }

    @wraps(command)
    def run(context: Context, **given: Any) -> None:
        values = {name: given.pop(name) for name in taken}
        flags.read_stop(None, None, values["until"], None)  # refuses a bad --until
        parameters = [each for each in context.command.params if each.name in taken]
        sources = {name: context.get_parameter_source(name) for name in taken}
        chosen = (name for name, source in sources.items() if source and source.name != "DEFAULT")
        command(DaemonCall(values, parameters, frozenset(chosen)), **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("context", keyword, annotation=Context),
        *(parameter.replace(kind=keyword) for parameter in (*taken.values(), *own)),
    ]
    # Typer reads a command's arguments from these.
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _spelled(parameter: Any, value: Any) -> Iterator[str]:
    """The words that give a parameter this value."""
    if value is None or value == parameter.default:
        return
    if isinstance(value, bool):
        yield (parameter.opts if value else parameter.secondary_opts)[0]
        return
    for item in value if isinstance(value, list | tuple) else [value]:
        if parameter.param_type_name == "option":
            yield parameter.opts[0]
        yield str(item.absolute() if isinstance(item, Path) else item)
