"""Our tables. A change here needs a migration, and a test compares the two."""

from typing import Any

import sqlalchemy as sa

ASK_FLEET = "ask"  # the `fleet` of the jobs that `kotree ask` gave out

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
    sa.Column("paused", sa.Boolean, nullable=False),  # by a person
    sa.Column("alarm", sa.Text),  # why it paused itself
    sa.Column("epoch", sa.Integer, nullable=False),  # rises when learned results stop counting
    sa.Column("app_version", sa.Text),
    sa.Column("version_first_job", sa.BigInteger, nullable=False),
    sa.Column("trouble", sa.Text),  # what keeps its daemon from working
    sa.Column("heartbeat_due", sa.Double),  # when its daemon will next have reported, at the latest
    sa.Column("assessment", sa.JSON(none_as_null=True)),  # of the fleet, as of that report
)

# One for each edit of the spec. A job's values are stored as its own revision lists them.
revisions = sa.Table(
    "revisions",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("first_job", sa.BigInteger, nullable=False),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("layout", sa.Text, nullable=False),  # JSON: the parameters and the metrics
    sa.Column("changes", sa.Text, nullable=False),  # in words, one a line
    sa.Column("created", sa.Double, nullable=False),
)

models = sa.Table(
    "models",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary),
    sa.Column("follow", sa.Text),  # an absolute path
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
    sa.Column("original", sa.BigInteger),  # the job that a check repeats
    sa.Index("jobs_by_state", "study_id", "state", "id"),
)


def _added(name: str, kind: type[sa.types.TypeEngine[Any]], unknown: int | None) -> sa.Column[Any]:
    """A column that released databases lack. One that cannot be migrated reads as `unknown`."""
    default = None if unknown is None else str(unknown)
    return sa.Column(
        name, kind, nullable=unknown is None, server_default=default, info={"unknown": unknown}
    )


def _reported(*, by_host: bool = False) -> list[sa.Column[Any]]:
    return [
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("metrics", sa.Text, nullable=False),  # JSON, in spec order; null for no value
        sa.Column("cpu_time", sa.Double),
        sa.Column("elapsed", sa.Double),
        sa.Column("host", sa.BigInteger, nullable=False, primary_key=by_host, autoincrement=False),
        sa.Column("owner", sa.BigInteger, nullable=False),  # the host's user
        sa.Column("host_speed", sa.Double),
        sa.Column("at_least_flops", sa.Double),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("received", sa.Double, nullable=False),
        _added("version", sa.Integer, -1),
        _added("build", sa.BigInteger, -1),
        _added("peak_speed", sa.Double, None),
        _added("stops", sa.SmallInteger, 0),
    ]


# Only ever appended to. Replaying it in order rebuilds the model.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("job_id", sa.BigInteger, nullable=False),
    *_reported(),
    sa.UniqueConstraint("study_id", "job_id", "state", name="one_outcome_of_a_kind"),
)

# Held results, and what their checks gave. The one that stands goes on to `outcomes`.
votes = sa.Table(
    "votes",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("job_id", sa.BigInteger, primary_key=True, autoincrement=False),
    *_reported(by_host=True),  # replicas that differ have a row each
    sa.Column("original", sa.BigInteger, nullable=False),
    sa.Column("cause", sa.SmallInteger, nullable=False),
    sa.Column("verdict", sa.SmallInteger, nullable=False),
    sa.Column("suspicion", sa.SmallInteger, nullable=False),  # what it added to its host's
    sa.Index("votes_by_verdict", "study_id", "verdict"),
)

# How each host's copies have fared among their replicas. They are too many for a vote each.
replica_tallies = sa.Table(
    "replica_tallies",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("host", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("owner", sa.BigInteger, nullable=False),
    sa.Column("agreed", sa.BigInteger, nullable=False),
    sa.Column("outvoted", sa.BigInteger, nullable=False),
    sa.Column("suspicion", sa.BigInteger, nullable=False),  # what they added to the host's
    sa.Column("rejected", sa.BigInteger, nullable=False),  # by the project's validator
)

rulings = sa.Table(
    "rulings",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("host", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("ruling", sa.Text, nullable=False),
    sa.Column("ignored_from", sa.BigInteger),  # the number of its first outcome that does not count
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

# The best settings, running totals and the goal's history. A replay rebuilds it.
digests = sa.Table(
    "digests",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("content", sa.Text, nullable=False),  # JSON, with NaN and infinity
)

# The queue, the assessment and the forecasts at a tick. Older ones are thinned out.
readings = sa.Table(
    "readings",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("content", sa.Text, nullable=False),  # JSON, with NaN and infinity
)

# One for each job that `kotree try` or `Study.enqueue` asked for. Any process may add to them.
requests = sa.Table(
    "requests",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("setting", sa.Text, nullable=False),  # JSON: the values by name, to outlast edits
    sa.Column("case_row", sa.BigInteger, nullable=False),
    sa.Column("job_id", sa.BigInteger),  # the latest that was made for it; -1 if it was passed over
)

# Small facts about a study, each under a name from `notes.Note`.
notes = sa.Table(
    "notes",
    metadata,
    sa.Column("study_id", sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),  # JSON
)
