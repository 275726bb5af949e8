"""A job's wait in a cluster's queue, from the scheduler's state when it is submitted."""
