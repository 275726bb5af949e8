"""How well studies' shares of an emulated fleet hold, and whether its hosts stay busy.

python -m benchmarks.shares [SEED] [CASE...]
"""

import sys

from tests.support.neighbours import CASES, share_fleet


def main() -> None:
    seed, names = int(sys.argv[1]) if sys.argv[1:] else 1, sys.argv[2:] or list(CASES)
    print("| Case | Feeder | Hosts' time, in eighths | Worst error | Busy | Other app's wait |")
    for name in names:
        for all_apps in (False, True):
            found = share_fleet(CASES[name], all_apps=all_apps, seed=seed)
            eighths = ", ".join(f"{8 * part:.2f}" for part in found.parts)
            print(
                f"| {name} | {'--allapps' if all_apps else 'stock'} | {eighths} "
                f"| {found.error:.1%} | {found.busy:.1%} | {found.other_wait:.0f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
