"""Conditional parameters: how often `auto` finds the best branch, with and without the `if`s.

    python -m benchmarks.spaces

A choice picks one of several bowls, each with parameters of its own. The best bowl is the steepest,
so it looks the worst at first.
"""

import numpy as np

from generator import Study
from specs import parse_spec

# Branches, the parameters in each, their domain, and the jobs.
PROBLEMS = (
    (3, 2, "real [0 1]", 300),
    (4, 4, "real [0 1]", 600),
    (4, 3, "integer [1 50]", 400),
    (6, 3, "real [0 1]", 1500),
)
SEEDS, BATCH, GAP = 30, 20, 0.1


def finds_best_branch(problem: tuple[int, int, str, int], seed: int, *, conditional: bool) -> bool:
    branches, size, domain, budget = problem
    lines = [f"@parameter k choice [{' '.join(f'c{i}' for i in range(branches))}]"]
    lines.append("@parameter shared real [0 1]")
    for i in range(branches):
        condition = f"if k == c{i}" if conditional else ""
        lines += [f"@parameter p{i}_{j} {domain} {condition}" for j in range(size)]
    spec = parse_spec("\n".join([*lines, "@metric m", "@goal m"]))
    rng = np.random.default_rng(500 + seed)
    centres, floors = rng.random((branches, size)), GAP * rng.permutation(branches)
    study, least = Study(spec, seed=seed), np.inf
    for _ in range(budget // BATCH):
        jobs = study.ask(BATCH)
        unit, k = spec.space.to_unit(jobs.params), jobs.params[:, 0].astype(int)
        own = unit[:, 2:].reshape(-1, branches, size)[np.arange(len(k)), k]
        bowl = np.where(floors[k] == 0, 4, 1) * np.square(own - centres[k]).sum(axis=1)
        losses = floors[k] + bowl + (unit[:, 1] - 0.3) ** 2
        study.tell(jobs.ids, losses)
        least = min(least, losses.min())
    return bool(least < GAP)


def main() -> None:
    for problem in PROBLEMS:
        without, with_if = (
            sum(finds_best_branch(problem, seed, conditional=flag) for seed in range(SEEDS))
            for flag in (False, True)
        )
        print(f"{problem}: {with_if} of {SEEDS} with if, {without} without", flush=True)


if __name__ == "__main__":
    main()
