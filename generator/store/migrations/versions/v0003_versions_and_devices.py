"""The version and the device that gave each result."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("outcomes", "votes"):
        op.add_column(table, sa.Column("version", sa.Integer, nullable=False, server_default="-1"))
        op.add_column(table, sa.Column("build", sa.BigInteger, nullable=False, server_default="-1"))
        op.add_column(table, sa.Column("peak_speed", sa.Double))
        op.add_column(
            table, sa.Column("stops", sa.SmallInteger, nullable=False, server_default="0")
        )
