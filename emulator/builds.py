"""The builds that an emulated app can have."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class AppBuild:
    """One version of the program for one platform and plan class.

    It replaces any earlier version for the same two.
    """

    plan_class: Literal["", "mt", "gpu"] = ""
    version: int = 100  # in hundredths
    speed: float = 1  # of each core or GPU that it uses, in times the host's core
    peak: float = 1  # the same, as the server rates it
    cpu_share: float = 1  # the cores that it keeps busy, for each core or GPU that it reserves
    shift: float = 0  # what it adds to every metric
    platform: str = ""  # hosts have only this one, so no host gets a build for any other


CPU_BUILD = AppBuild()
MT_BUILD = AppBuild("mt")
# The client itself takes a GPU to reach a fifth of its peak.
GPU_BUILD = AppBuild("gpu", speed=50, peak=250, cpu_share=0.05)
