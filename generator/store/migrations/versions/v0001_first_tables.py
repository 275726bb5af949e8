"""The first tables."""

from typing import Any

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
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("alarm", sa.Text),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("app_version", sa.Text),
        sa.Column("version_first_job", sa.BigInteger, nullable=False),
        sa.Column("trouble", sa.Text),
        sa.Column("heartbeat_due", sa.Double),
        sa.Column("assessment", sa.JSON),
    )
    op.create_table(
        "revisions",
        _study_key(),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("first_job", sa.BigInteger, nullable=False),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("layout", sa.Text, nullable=False),
        sa.Column("changes", sa.Text, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
    )
    op.create_table(
        "models",
        _study_key(),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary),
        sa.Column("follow", sa.Text),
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
        sa.Column("original", sa.BigInteger),
    )
    op.create_index("jobs_by_state", "jobs", ["study_id", "state", "id"])
    op.create_table(
        "outcomes",
        _study_key(),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("job_id", sa.BigInteger, nullable=False),
        *_reported(),
        sa.UniqueConstraint("study_id", "job_id", "state", name="one_outcome_of_a_kind"),
    )
    op.create_table(
        "votes",
        _study_key(),
        sa.Column("job_id", sa.BigInteger, primary_key=True, autoincrement=False),
        *_reported(),
        sa.Column("original", sa.BigInteger, nullable=False),
        sa.Column("cause", sa.SmallInteger, nullable=False),
        sa.Column("verdict", sa.SmallInteger, nullable=False),
        sa.Column("suspicion", sa.SmallInteger, nullable=False),
    )
    op.create_index("votes_by_verdict", "votes", ["study_id", "verdict"])
    op.create_table(
        "rulings",
        _study_key(),
        sa.Column("host", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("ruling", sa.Text, nullable=False),
        sa.Column("ignored_from", sa.BigInteger),
    )
    op.create_table(
        "snapshots",
        _study_key(),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "digests",
        _study_key(),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_table(
        "readings",
        _study_key(),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("content", sa.Text, nullable=False),
    )


def _reported() -> list[sa.Column[Any]]:
    return [
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("metrics", sa.Text, nullable=False),
        sa.Column("cpu_time", sa.Double),
        sa.Column("elapsed", sa.Double),
        sa.Column("host", sa.BigInteger, nullable=False),
        sa.Column("owner", sa.BigInteger, nullable=False),
        sa.Column("host_speed", sa.Double),
        sa.Column("at_least_flops", sa.Double),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("received", sa.Double, nullable=False),
    ]


def _study_key() -> sa.Column[int]:
    return sa.Column("study_id", sa.Integer, sa.ForeignKey("studies.id"), primary_key=True)
