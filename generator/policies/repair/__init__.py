"""Moving settings that break a constraint to nearby ones that keep them all.

`linear` handles the linear constraints, `search` the rest, and `proof` tells when nothing can keep
them. `repair` tries those in turn.
"""
