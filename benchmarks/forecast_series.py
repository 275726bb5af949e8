"""The power and cpu models on measured telemetry: the first 80% to train, the last 20% to test."""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from assessment.forecast.series import METHODS, score_on_test, train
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


def measure(case: Case, data: Path, seed: int) -> dict[str, Any]:
    table = read_table(data / "telemetry" / case.file)
    started = time.process_time()
    trained = train(
        table,
        kind=case.kind,
        target=case.target,
        features=case.features.split(),
        steps=case.steps,
        estimate=not case.steps,
        seed=seed,
    )
    seconds = time.process_time() - started
    methods = {}
    for method, model in trained.models.items():
        test = score_on_test(model, trained.series)
        methods[method] = asdict(test.score) | {
            "coverage": test.coverage,
            "validation_rmse": model.card.validation["rmse"],
        }
    return {"chosen": trained.model.card.method, "cpu_seconds": seconds, "methods": methods}


def report(name: str, result: dict[str, Any]) -> str:
    methods = result["methods"]
    chosen = methods[result["chosen"]]
    cells = [
        name,
        *(f"{methods[method]['rmse']:.5g}" if method in methods else "-" for method in METHODS),
        result["chosen"],
        f"{chosen['relative_error']:.2%}",
        f"{1 - chosen['rmse'] / methods['linear']['rmse']:.1%}",
        f"{chosen['coverage']:.1%}",
        f"{result['cpu_seconds']:.0f}",
    ]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds telemetry/")
    parser.add_argument("--out", type=Path, required=True, help="results here are not run again")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    summary = ("chosen", "relative error", "gain over linear", "coverage", "CPU seconds")
    print(" | ".join(("case", *METHODS, *summary)))
    for name in options.cases:
        for seed in options.seeds:
            path = options.out / f"{name}.{seed}.json"
            if not path.exists():
                path.write_text(json.dumps(measure(CASES[name], options.data, seed)))
            print(report(f"{name}, seed {seed}", json.loads(path.read_text())), flush=True)


if __name__ == "__main__":
    main()
