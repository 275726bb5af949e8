"""Studies, jobs, outcomes and snapshots."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("name_prefix", sa.Text),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("cases", sa.Text),
        sa.Column("policy", sa.Text, nullable=False),
        sa.Column("sampler", sa.Text),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
    )
    op.create_table(
        "jobs",
        _study_key(),
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("params", sa.Text, nullable=False),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("case_row", sa.BigInteger, nullable=False),
        sa.Column("expected_flops", sa.Double, nullable=False),
        sa.Column("upper_flops", sa.Double, nullable=False),
        sa.Column("bound_flops", sa.Double, nullable=False),
        sa.Column("deadline", sa.Double, nullable=False),
        sa.Column("quorum", sa.Integer, nullable=False),
        sa.Column("fleet", sa.Text, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("submitted", sa.Boolean, nullable=False),
        sa.Column("state", sa.SmallInteger, nullable=False),
    )
    op.create_index("jobs_by_state", "jobs", ["study_id", "state"])
    op.create_table(
        "outcomes",
        _study_key(),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("job_id", sa.BigInteger, nullable=False),
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("metrics", sa.Text, nullable=False),
        sa.Column("cpu_time", sa.Double),
        sa.Column("elapsed", sa.Double),
        sa.Column("host", sa.BigInteger, nullable=False),
        sa.Column("host_speed", sa.Double),
        sa.Column("at_least_flops", sa.Double),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("received", sa.Double, nullable=False),
        sa.UniqueConstraint("study_id", "job_id", "state", name="one_outcome_of_a_kind"),
    )
    op.create_table(
        "snapshots",
        _study_key(),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


def _study_key() -> sa.Column[int]:
    return sa.Column("study_id", sa.Integer, sa.ForeignKey("studies.id"), primary_key=True)
