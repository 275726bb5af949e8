"""Run by Alembic, on the connection that `Database` hands it."""

from alembic import context

from generator.store.schema import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table="kotree_version",
)
with context.begin_transaction():
    context.run_migrations()
