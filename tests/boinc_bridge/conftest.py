import pytest

from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from tests.support.studies import bowl_spec


@pytest.fixture
def connect(project):
    """Makes a fleet on the project, from extra spec lines and options."""
    fleets = []

    def make(extra="@command sweep {x} {y}", find_jobs=None, **options):
        spec = bowl_spec(extra)
        fleets.append(
            BoincFleet(
                spec,
                Project(project.directory),
                Options(**options),
                Names("sweep", "t0"),
                None,
                find_jobs,
            )
        )
        return spec, fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()
