"""Our tables. A change here needs a migration, and a test compares the two."""

import sqlalchemy as sa

metadata = sa.MetaData()

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    # Random, and part of every job's name, so that a new database never reuses an old name.
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("name_prefix", sa.Text),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("cases", sa.Text),
    sa.Column("policy", sa.Text, nullable=False),
    sa.Column("sampler", sa.Text),
    sa.Column("seed", sa.BigInteger, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("params", sa.Text, nullable=False),  # JSON, in spec order; a choice is its index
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
    sa.Column("state", sa.SmallInteger, nullable=False),  # that of its latest outcome
    sa.Index("jobs_by_state", "study_id", "state"),
)

# Only ever appended to. Replaying it in order rebuilds the model.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("job_id", sa.BigInteger, nullable=False),
    sa.Column("state", sa.SmallInteger, nullable=False),
    sa.Column("metrics", sa.Text, nullable=False),  # JSON, in spec order; null for no value
    sa.Column("cpu_time", sa.Double),
    sa.Column("elapsed", sa.Double),
    sa.Column("host", sa.BigInteger, nullable=False),
    sa.Column("host_speed", sa.Double),
    sa.Column("at_least_flops", sa.Double),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("received", sa.Double, nullable=False),
    sa.UniqueConstraint("study_id", "job_id", "state", name="one_outcome_of_a_kind"),
)

# One .npz file a study, cut into parts that any database can hold.
snapshots = sa.Table(
    "snapshots",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
