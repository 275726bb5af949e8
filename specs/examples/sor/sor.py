"""Solves Poisson's equation on a square by successive over-relaxation."""

import argparse
import random
import sys

SIDE = 50
TOLERANCE = 1e-7
MAX_SWEEPS = 20_000


def visiting_orders(order: str) -> list[list[int]]:
    inner = [row * SIDE + column for row in range(1, SIDE - 1) for column in range(1, SIDE - 1)]
    if order == "red_black":
        return [sorted(inner, key=lambda cell: sum(divmod(cell, SIDE)) % 2)]
    return [inner, inner[::-1]] if order == "symmetric" else [inner]


def solve(omega: float, order: str, seed: int) -> int | None:
    rng = random.Random(seed)
    charge = [rng.random() / SIDE**2 for _ in range(SIDE * SIDE)]
    field = [0.0] * (SIDE * SIDE)
    orders = visiting_orders(order)
    for sweep in range(MAX_SWEEPS):
        largest = 0.0
        for cell in orders[sweep % len(orders)]:
            around = field[cell - 1] + field[cell + 1] + field[cell - SIDE] + field[cell + SIDE]
            residual = (around + charge[cell]) / 4 - field[cell]
            field[cell] += omega * residual
            largest = max(largest, abs(residual))
        if largest < TOLERANCE:
            return sweep + 1
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--omega", type=float, default=1.0)
    parser.add_argument("--order", choices=["rows", "red_black", "symmetric"], default="rows")
    parser.add_argument("--seed", type=int, default=1)
    sweeps = solve(**vars(parser.parse_args()))
    if sweeps is None:
        sys.exit("did not converge")
    print(f"converged after {sweeps} sweeps")
