"""The version and the device that gave each result, and what replicas showed."""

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
    host = sa.Column("host", sa.BigInteger, primary_key=True, autoincrement=False)
    with op.batch_alter_table("votes", reflect_args=(host,)) as votes:
        if op.get_bind().dialect.name == "postgresql":
            votes.drop_constraint("votes_pkey", type_="primary")
        votes.create_primary_key("votes_pkey", ["study_id", "job_id", "host"])
    op.create_table(
        "replica_tallies",
        sa.Column("study_id", sa.Integer, sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("host", sa.BigInteger, primary_key=True, autoincrement=False),
        *(
            sa.Column(name, sa.BigInteger, nullable=False)
            for name in ("owner", "agreed", "outvoted", "suspicion", "rejected")
        ),
    )
