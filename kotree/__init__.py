"""The knowledge organization tree: Welford statistics over hypercubes, in flat arrays."""

from kotree.compiling import compiled_helper
from kotree.tree import DEFAULT_MEMORY, REACH, KOTree, Summary

__all__ = ["DEFAULT_MEMORY", "REACH", "KOTree", "Summary", "compiled_helper"]
