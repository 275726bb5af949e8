"""A run's energy from its settings, by a forest."""
