"""The tick, the plan, supply, guards, and the service that keeps a loop alive."""
