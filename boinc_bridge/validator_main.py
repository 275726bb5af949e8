"""What the validator's scripts run: `python -I -S THIS_FILE check|compare SETTINGS PATH...`"""

import json
import os
import sys
from types import ModuleType

# Python itself exits with 1 or 2 when it fails, and that must not pass for a verdict.
REFUSED, NO_UPLOADS = 10, 11


def main(action: str, settings_text: str, *paths: str) -> int:
    from boinc_bridge.replicas import Rule, Uploads

    # Scripts that an older kotree installed lack some of the settings.
    settings = json.loads(settings_text)
    uploads = Uploads(**settings | {"rules": [Rule(**fields) for fields in settings["rules"]]})

    def log(message: str) -> None:
        print(f"kotree: {' '.join(map(os.path.basename, paths))}: {message}", file=sys.stderr)

    try:
        if action == "check":
            objection = uploads.check(paths)
        else:
            # Both results belong to one work unit, so they have as many files.
            objection = uploads.compare(paths[: len(paths) // 2], paths[len(paths) // 2 :])
    except OSError as error:
        log(f"postponed: {error}")
        return 1 if uploads.are_mounted() else NO_UPLOADS
    if objection:
        log(objection)
    return REFUSED if objection else 0


def _skip_package_imports() -> None:
    """Lets single modules be imported without their packages' __init__, which loads NumPy."""
    root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    for name in ("specs", "generator", "boinc_bridge"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [os.path.join(root, name)]


if __name__ == "__main__":
    _skip_package_imports()
    sys.exit(main(*sys.argv[1:]))
