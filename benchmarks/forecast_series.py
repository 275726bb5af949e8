"""The power and cpu models on measured telemetry, over five rolling splits of each table.

A split trains on the first 50, 60, 70, 80 or 90% of the times, and tests on the next tenth.
"""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from assessment.forecast.series.model import BASELINES, BLEND
from assessment.forecast.series.scores import score_on_test
from assessment.forecast.series.training import train
from assessment.telemetry.reader import read_telemetry
from specs import read_table

LISA = "surf_lisa_week_cluster.csv.gz"
XEON = "bsc_xeon_e5-2650_data_analytics.csv.gz"
GPU_A, GPU_B = "biohpc_gpu_node_a.tsv.gz", "biohpc_gpu_node_b.tsv.gz"
# Not energy_usage, which is the power times the step.
LISA_LOAD = "cpu_usage_mhz running_jobs"
COUNTERS = "instructions cpu-cycles branches L1-dcache-loads LLC-load-misses UOPS_RETIRED_ALL"
GPU_LOAD = "powerave powermax utilave utilmax tempmin tempmax gmemave"


class Case(NamedTuple):
    file: str
    kind: str
    target: str
    features: str = ""
    steps: int = 4  # 0 for an estimate


CASES = {
    "lisa-power": Case(LISA, "power", "power_draw", LISA_LOAD),
    "xeon-power": Case(XEON, "power", "powerWatts"),
    "xeon-power-load": Case(XEON, "power", "powerWatts", "cpu_user"),
    "lisa-cpu": Case(LISA, "cpu", "cpu_usage_mhz", "running_jobs power_draw"),
    "xeon-cpu": Case(XEON, "cpu", "cpu_user", "powerWatts cpu_system"),
    "gpu-a-temperature": Case(GPU_A, "power", "tempave", GPU_LOAD),
    "gpu-b-temperature": Case(GPU_B, "power", "tempave", GPU_LOAD),
    "lisa-estimate": Case(LISA, "power", "power_draw", "cpu_usage_mhz", 0),
    "lisa-estimate-jobs": Case(LISA, "power", "power_draw", LISA_LOAD, 0),
    "xeon-estimate": Case(XEON, "power", "powerWatts", "cpu_user", 0),
    "xeon-estimate-counters": Case(XEON, "power", "powerWatts", f"cpu_user {COUNTERS}", 0),
    "lisa-power-alone": Case(LISA, "power", "power_draw"),
    "lisa-power-1": Case(LISA, "power", "power_draw", LISA_LOAD, 1),
    "lisa-power-100": Case(LISA, "power", "power_draw", LISA_LOAD, 100),
    "xeon-power-100": Case(XEON, "power", "powerWatts", "", 100),
}


def measure(case: Case, data: Path, tenths: int, seed: int) -> list[dict[str, Any]]:
    """Each method's scores on the last of a table's first `tenths`."""
    telemetry = read_telemetry(read_table(data / "telemetry" / case.file))
    table = telemetry.table.where(telemetry.entries < len(telemetry) * tenths // 10)
    started = time.process_time()
    trained = train(
        table,
        kind=case.kind,
        target=case.target,
        features=case.features.split(),
        steps=case.steps,
        estimate=not case.steps,
        test_share=1 / tenths,
        seed=seed,
    )
    seconds = time.process_time() - started
    tests = {m: score_on_test(fit, trained.series, 1 / tenths) for m, fit in trained.models.items()}
    return [
        {"method": method, **asdict(test.score), "coverage": test.coverage, "seconds": seconds}
        for method, test in tests.items()
    ]


def report(name: str, splits: list[list[dict[str, Any]]]) -> None:
    rows = pd.concat(map(pd.DataFrame, splits), keys=range(len(splits)), names=["split"])
    errors = rows.reset_index().pivot(index="split", columns="method", values="rmse")
    means = rows.groupby("method", sort=False).mean()
    best = means["rmse"].filter(BASELINES).idxmin()
    ratios = errors[BLEND] / errors.filter(BASELINES).min(axis=1) - 1
    print(
        name,
        *(f"{method} {error:.5g}" for method, error in means["rmse"].items()),
        f"against {best} {means['rmse'][BLEND] / means['rmse'][best] - 1:+.1%}",
        f"against each split's best baseline {np.round(100 * ratios, 1).tolist()}",
        f"relative error {means['relative_error'][BLEND]:.2%}",
        f"coverage {means['coverage'][BLEND]:.1%}",
        f"{rows['seconds'].max():.0f} s of CPU",
        sep=" | ",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds telemetry/")
    parser.add_argument("--out", type=Path, required=True, help="results here are not run again")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--tenths", nargs="+", type=int, default=range(6, 11), help="tune up to 5")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.cases:
        paths = {n: options.out / f"{name}.{n}.{options.seed}.json" for n in options.tenths}
        for tenths, path in paths.items():
            if not path.exists():
                scores = measure(CASES[name], options.data, tenths, options.seed)
                path.write_text(json.dumps(scores))
        report(name, [json.loads(path.read_text()) for path in paths.values()])


if __name__ == "__main__":
    main()
