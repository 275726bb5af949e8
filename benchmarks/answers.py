"""Whether `best` is right and its interval holds, under each kind of awkward result.

Each kind gets 10 seeds at 200 jobs with 4 out and at 2,000 with 100 out, in 2 and 6 dimensions, on
a bowl, a cone and a flat goal. Verdicts are kept in a file, so a run can be resumed. `auto` was
tuned on seeds from 101 up.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import pandas as pd

from tests.support.honest import KINDS, SHAPES, search

_KEY = ("seed", "kind", "shape", "dimensions", "jobs")
_JOBS_OUT = {200: 4, 2000: 100}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verdicts", type=Path, help="a JSON line for each run")
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=[*KINDS])
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 11))
    given = parser.parse_args()
    given.verdicts.touch()
    done = {tuple(row[name] for name in _KEY) for row in _read(given.verdicts)}
    for key in product(given.seeds, given.kinds, SHAPES, (2, 6), _JOBS_OUT):
        if key not in done:
            seed, kind, shape, dimensions, jobs = key
            # Each cell has seeds of its own, or all would share their luck.
            own_seed = 100 * seed + 10 * [*SHAPES].index(shape) + dimensions + (jobs > 200)
            verdict = search(kind, shape, dimensions, jobs, _JOBS_OUT[jobs], own_seed)
            with given.verdicts.open("a") as file:
                print(json.dumps(dict(zip(_KEY, key, strict=True)) | verdict._asdict()), file=file)
    print(_table(pd.DataFrame(_read(given.verdicts))).round(3).to_string(na_rep=""))


def _read(path: Path) -> list[dict[str, object]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def _table(runs: pd.DataFrame) -> pd.DataFrame:
    runs = pd.concat([runs, runs.assign(kind="all")])
    shares = runs.groupby("kind", sort=False)[["holds", "confirmed", "breaks", "regret"]].mean()
    by_size = runs.groupby(["kind", "jobs"], sort=False).agg(
        width=("width", "median"), most_repeats=("repeats", "max")
    )
    wide = by_size.pivot_table(index="kind", columns="jobs")
    return shares.join(wide.set_axis([f"{name} at {jobs}" for name, jobs in wide], axis=1))


if __name__ == "__main__":
    main()
