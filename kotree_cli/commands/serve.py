"""`kotree serve`."""

from typing import Annotated

from typer import Option

from kotree_cli import flags


def serve(
    db: flags.Db = flags.DEFAULT_DB,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="The address to listen on. There is no login, so keep it private.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 takes any free one."),
    ] = 8642,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Also answer to this host name, which browsers or a proxy use for the server.",
        ),
    ] = None,
) -> None:
    """Show every study's report live in a browser. It only reads."""
    from kotree_cli.dashboard.server import serve_until_stopped

    serve_until_stopped(db, host, port, flags.listed(allow_host))
