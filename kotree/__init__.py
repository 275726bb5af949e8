"""The knowledge organization tree: Welford statistics over hypercubes, in flat arrays."""

from kotree.tree import KOTree, Summary

__all__ = ["KOTree", "Summary"]
