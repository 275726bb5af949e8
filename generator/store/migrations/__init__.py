"""Alembic's environment and revisions for our tables."""
