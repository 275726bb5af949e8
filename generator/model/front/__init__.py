"""The settings that no other beats on every goal."""
