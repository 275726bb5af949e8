"""What the validator's scripts run: `python -I -S THIS_FILE check|compare SETTINGS PATH...`"""

import json
import os
import sys
from types import ModuleType

# Python itself exits with 1 or 2 when it fails, and that must not pass for a verdict.
REFUSED = 10


def main(action: str, settings_text: str, *paths: str) -> int:
    from boinc_bridge.replicas import Rule, disagreement, uploaded_metrics

    settings = json.loads(settings_text)
    rules = [Rule(**fields) for fields in settings["rules"]]

    def read(own_paths: tuple[str, ...]) -> dict[str, float]:
        return uploaded_metrics(rules, own_paths, settings["upload_dir"])

    def log(message: str) -> None:
        print(f"kotree: {' '.join(map(os.path.basename, paths))}: {message}", file=sys.stderr)

    try:
        if action == "check":
            # With other files than the template has now, we may be looking in the wrong one.
            is_readable = read(paths) or len(paths) != settings["file_count"]
            objection = None if is_readable else "no metric can be read"
        else:
            # Both results belong to one work unit, so they have as many files.
            one, other = read(paths[: len(paths) // 2]), read(paths[len(paths) // 2 :])
            objection = disagreement(rules, one, other)
            if not one and not other:
                log("neither gives a metric, so they pass unchecked")
    except OSError as error:
        log(f"postponed: {error}")
        return 1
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
