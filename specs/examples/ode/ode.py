"""How far Lotka and Volterra's model misses the pelts that the Hudson's Bay Company took.

Usage: ode.py BIRTH PREDATION DEATH GROWTH STEPS. It takes that many Euler steps for each year.
"""

import math
import sys

# In thousands, from 1900 to 1920, after C. Gordon Hewitt (1921).
HARES = """30 47.2 70.2 77.4 36.3 20.6 18.1 21.4 22 25.4 27.1
    40.3 57 76.6 52.3 19.5 11.2 7.6 14.6 16.2 24.7"""
LYNXES = """4 6.1 9.8 35.2 59.4 41.7 19 13 8.3 9.1 7.4
    8 12.3 19.5 45.7 51.1 29.7 15.8 9.7 10.1 8.6"""
FEWEST = 1e-3  # a coarse step may take a population below zero


def misfit(birth: float, predation: float, death: float, growth: float, steps: int) -> float:
    """The root mean square of the misses, as logarithms."""
    (hares, lynxes), *later = zip(
        *(map(float, each.split()) for each in (HARES, LYNXES)), strict=True
    )
    step, squares = 1 / steps, 0.0
    for seen in later:
        for _ in range(steps):
            hares, lynxes = (
                hares + step * hares * (birth - predation * lynxes),
                lynxes + step * lynxes * (growth * hares - death),
            )
        hares, lynxes = (min(n, 1 / FEWEST) if n > FEWEST else FEWEST for n in (hares, lynxes))
        squares += math.log(hares / seen[0]) ** 2 + math.log(lynxes / seen[1]) ** 2
    return math.sqrt(squares / (2 * len(later)))


if __name__ == "__main__":
    birth, predation, death, growth = map(float, sys.argv[1:5])
    print("misfit =", misfit(birth, predation, death, growth, int(sys.argv[5])))
