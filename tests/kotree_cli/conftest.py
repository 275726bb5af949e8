from pathlib import Path

import pytest

from tests.support.studies import BOWL


@pytest.fixture
def daemon(project):
    Path("s.kotree").write_text(BOWL + "@command sweep {x} {y}")
    return [
        "daemon",
        "s.kotree",
        "--project",
        project.directory,
        "--unsent",
        20,
        "--interval",
        0.05,
    ]
