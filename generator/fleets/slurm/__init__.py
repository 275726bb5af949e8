"""A Slurm cluster as a fleet."""
