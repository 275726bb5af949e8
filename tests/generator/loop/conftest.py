from contextlib import ExitStack

import pytest

from generator.loop.loop import Loop
from generator.store.writer import StudyWriter
from tests.support.studies import bowl_spec


@pytest.fixture
def open_loop():
    """Opens the study anew, as a restart does. Gives the loop and its store."""
    with ExitStack() as stack:

        def open_loop(fleet, plan, extra="", db="kotree.db", spec=None):
            stack.close()
            store = stack.enter_context(StudyWriter.claim(db, spec or bowl_spec(extra)))
            return Loop(store.load(), fleet, plan, store), store

        yield open_loop
