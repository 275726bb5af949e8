"""Keeping our database's password out of the process list."""

import os
import re
import sys


def restart_without_password() -> None:
    """If `--db` holds one, starts this process afresh with it in libpq's variable instead."""
    words = list(sys.orig_argv)
    for position, word in enumerate(words):
        address = word.removeprefix("--db=")
        if re.match(r"postgres\S*://(?:[^/]*:.*@|.*password=)", address):
            from generator.store.database import database_url, without_password

            url = database_url(address)
            if password := url.password or url.query.get("password"):
                words[position] = word.replace(address, without_password(url).render_as_string())
                os.execve(sys.executable, words, os.environ | {"PGPASSWORD": str(password)})
