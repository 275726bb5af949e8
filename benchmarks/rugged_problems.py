"""Problems with many valleys, each with its best known value."""

from collections.abc import Callable
from functools import partial

import ioh
import numpy as np
from numba import njit

from benchmarks.wide_fleet import Problem
from specs.arrays import Floats

# From the Cambridge Cluster Database (Wales and Doye).
_CLUSTER_ENERGIES = {
    5: -9.103852,
    6: -12.712062,
    7: -16.505384,
    8: -19.821489,
    9: -24.113360,
    10: -28.422532,
}


def _cluster(atoms: int) -> Problem:
    """Lennard-Jones atoms. The first three have 0, 1 and 2 coordinates, so it cannot turn."""
    domains = ["real [0 2]"] * 3 + ["real [-2 2]"] * (3 * atoms - 9)
    return Problem(domains, _cluster_energy, _CLUSTER_ENERGIES[atoms])


@njit(cache=True)
def _cluster_energy(points: Floats) -> Floats:
    energies, atoms = np.zeros(len(points)), np.zeros((points.shape[1] // 3 + 2, 3))
    for row, point in enumerate(points):
        atoms[1, 0], atoms[2, 0], atoms[2, 1] = point[:3]
        atoms[3:] = point[3:].copy().reshape(-1, 3)
        for i in range(len(atoms)):
            for j in range(i):
                square = 1e-12
                for axis in range(3):
                    square += (atoms[i, axis] - atoms[j, axis]) ** 2
                energies[row] += square**-6 - 2 * square**-3
    return energies


def _sound() -> Problem:
    """CEC 2011's first problem: the six settings of an FM synthesiser that copy a sound."""
    angles = np.arange(101) * 2 * np.pi / 100

    def waves(points: Floats) -> Floats:
        a1, w1, a2, w2, a3, w3 = points.T[:, :, None]
        return a1 * np.sin(w1 * angles + a2 * np.sin(w2 * angles + a3 * np.sin(w3 * angles)))

    target = waves(np.array([[1.0, 5.0, -1.5, 4.8, 2.0, 4.9]]))
    return Problem(["real [-6.4 6.35]"] * 6, lambda x: np.square(waves(x) - target).sum(axis=1), 0)


def _radar() -> Problem:
    """CEC 2011's seventh: the 20 phases of a radar code whose largest side lobe is least."""
    return Problem([f"real [0 {2 * np.pi}]"] * 20, _side_lobe, 0.5)


@njit(cache=True)
def _side_lobe(points: Floats) -> Floats:
    lobes, size = np.zeros(len(points)), points.shape[1]
    sums = np.zeros(size + 1)
    for row, point in enumerate(points):
        sums[1:] = np.cumsum(point)
        cosines, sines = np.cos(sums), np.sin(sums)
        for order in range(1, 2 * size):
            lobe = 0.0 if order % 2 else 0.5
            for j in range(order // 2 + 1, size + 1):
                k = abs(order - j)
                lobe += cosines[j] * cosines[k] + sines[j] * sines[k]
            lobes[row] = max(lobes[row], abs(lobe))
    return lobes


def _oscillator() -> Problem:
    """A Lotka-Volterra model's four rates and two first counts, fitted to five of its cycles."""
    target = _populations(np.array([[1.5, 1.0, 3.0, 1.0, 1.0, 1.0]]))
    domains = ["real [0.1 6]"] * 4 + ["real [0.2 5]"] * 2
    return Problem(domains, lambda x: np.square(_populations(x) - target).mean(axis=1), 0)


@njit(cache=True)
def _populations(points: Floats) -> Floats:
    """The logarithms of prey and predators at 40 times, by leapfrog steps."""
    logs, step = np.empty((len(points), 80)), 0.1
    for row, point in enumerate(points):
        prey, predators = np.log(point[4]), np.log(point[5])
        for sample in range(40):
            for _ in range(4):
                prey = min(prey + step * (point[0] - point[1] * np.exp(predators)), 10)
                predators = min(predators + step * (point[3] * np.exp(prey) - point[2]), 10)
            logs[row, sample], logs[row, 40 + sample] = max(prey, -10), max(predators, -10)
    return logs


def _of_ioh(problem: ioh.problem.RealSingleObjective) -> Problem:
    """Without the suite's own offset, which would shrink every relative gap."""
    bounds = zip(problem.bounds.lb, problem.bounds.ub, strict=True)
    domains = [f"real [{low} {high}]" for low, high in bounds]
    return Problem(domains, lambda x: np.array(problem(x.tolist())) - problem.optimum.y, 0)


def _cec_2022(number: int) -> Problem:
    return _of_ioh(ioh.get_problem(1000 + number, 1, 10, ioh.ProblemClass.CEC2022))


def _many_affine(instance: int, dimensions: int) -> Problem:
    return _of_ioh(ioh.problem.ManyAffine(instance, dimensions))


TUNED_ON: dict[str, Callable[[], Problem]] = {
    **{f"{atoms} atoms": partial(_cluster, atoms) for atoms in (6, 8, 10)},
    "FM sound": _sound,
    **{f"CEC 2022 F{number}": partial(_cec_2022, number) for number in (6, 8, 10, 12)},
    "MA-BBOB 1": partial(_many_affine, 1, 6),
    "MA-BBOB 2": partial(_many_affine, 2, 12),
}
REPORTED: dict[str, Callable[[], Problem]] = {
    **{f"{atoms} atoms": partial(_cluster, atoms) for atoms in (5, 7, 9)},
    "radar": _radar,
    "ODE": _oscillator,
    **{f"CEC 2022 F{number}": partial(_cec_2022, number) for number in (7, 9, 11)},
    "MA-BBOB 3": partial(_many_affine, 3, 6),
    "MA-BBOB 4": partial(_many_affine, 4, 12),
}
