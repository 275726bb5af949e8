"""`kotree ask`."""

import logging
import sys
from typing import Annotated

from typer import Argument, Option

from kotree_cli import flags, text

_log = logging.getLogger(__name__)


def ask(
    spec_file: flags.SpecFile,
    count: Annotated[
        int | None, Argument(metavar="[N]", help="How many jobs; 1 by default.")
    ] = None,
    still_open: Annotated[
        bool, Option("--open", help="Make no jobs, and list those that have no result yet.")
    ] = False,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.NewStudy = None,
    policy: flags.Policy = None,
    sampler: flags.Sampler = None,
    seed: flags.Seed = None,
    json: flags.Json = False,
) -> None:
    """Print new jobs as CSV, to run in any way you like. Their results go to kotree tell."""
    from generator.loop import exchange
    from generator.store.continuing import spec_to_continue
    from generator.store.reader import StudyReader
    from generator.store.spec_files import default_name
    from generator.views import sheets
    from specs import InputError

    if still_open and count is not None:
        raise InputError("--open makes no jobs, so leave out their number")
    spec = spec_to_continue(spec_file, db, study)
    study = study or default_name(spec_file, db, spec)
    if not still_open:
        count = 1 if count is None else count
        ids = exchange.ask(db, spec, study, count, policy=policy, sampler=sampler, seed=seed)
        if len(ids) < count:
            _log.info("only %s could be made, since the others have all run or are out", len(ids))
    with StudyReader.open(db, study) as stored:
        if still_open:
            ids = sheets.open_jobs(stored, exchange.FLEET)
        write = text.write_json_rows if json else text.write_csv
        write(sys.stdout, sheets.sheet_columns(stored.spec), sheets.sheet_rows(stored, ids))
