"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
REFUSAL = "'the record is only ever added to'"


def upgrade() -> None:
    op.create_table(
        "cases",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("rank", sa.Integer, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("fingerprint", sa.BigInteger),
        sa.Column("opened", sa.Double, nullable=False),
        sa.Column("act_id", SERIAL),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_cases_fingerprint", "cases", ["fingerprint"])
    op.create_index("ix_cases_state", "cases", ["state", "queue", "opened"])
    op.create_table(
        "forgotten",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("ix_forgotten_at", "forgotten", ["at"])
    op.create_table(
        "learners",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "login_attempts",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("address", sa.Text),
        sa.Column("at", sa.Double),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_login_attempts_name", "login_attempts", ["name"])
    op.create_table(
        "outbox",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("key", sa.LargeBinary),
        sa.Column("value", sa.LargeBinary, nullable=False),
        sa.Column("post_id", SERIAL),
        sa.Column("due", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_outbox_post_id", "outbox", ["post_id"])
    op.create_table(
        "positions",
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("partition", sa.Integer, nullable=False),
        sa.Column("offset", sa.BigInteger, nullable=False),
        sa.Column("topic_id", sa.Text),
        sa.PrimaryKeyConstraint("topic", "partition"),
    )
    op.create_table(
        "posts",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("key", sa.LargeBinary),
        sa.Column("route", sa.Text, nullable=False),
        sa.Column("channel", sa.Text),
        sa.Column("author", sa.Text),
        sa.Column("wave", sa.Text),
        sa.Column("text", sa.LargeBinary),
        sa.Column("links", sa.Text),
        sa.Column("wording", sa.BigInteger),
        sa.Column("fingerprint", sa.BigInteger),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("at_risk", sa.Boolean, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("decision_id", SERIAL),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("stored", sa.Double, nullable=False),
        sa.Column("erased", sa.Text),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_posts_author", "posts", ["author"])
    op.create_index("ix_posts_expiry", "posts", ["erased", "stored"])
    op.create_index("ix_posts_name", "posts", ["name", "place"], unique=True)
    op.create_index("ix_posts_place", "posts", ["place"])
    op.create_index("ix_posts_wave", "posts", ["wave"])
    op.create_index("ix_posts_wording", "posts", ["wording"])
    op.create_table(
        "queue_sizes",
        sa.Column("hour", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("cases", sa.BigInteger, nullable=False),
        sa.Column("oldest", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("hour"),
    )
    op.create_table(
        "tallies",
        sa.Column("day", sa.Integer, nullable=False),
        sa.Column("measure", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("day", "measure", "label"),
    )
    op.create_table(
        "users",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password", sa.Text),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.Column("preferences", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "waves",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("posts", sa.BigInteger, nullable=False),
        sa.Column("authors", sa.BigInteger, nullable=False),
        sa.Column("flagged", sa.BigInteger, nullable=False),
        sa.Column("indicator", sa.LargeBinary),
        sa.Column("seen", sa.Double, nullable=False),
        sa.Column("act_id", SERIAL),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_waves_seen", "waves", ["seen"])
    op.create_table(
        "acts",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("user_id", SERIAL, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("action", sa.Text),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("case_id", SERIAL),
        sa.Column("wave", sa.Text),
        sa.Column("undoes", SERIAL),
        sa.Column("feedback", sa.Text, nullable=False),
        sa.Column("tallies", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.ForeignKeyConstraint(["undoes"], ["acts.id"]),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("undoes"),
    )
    op.create_index("ix_acts_user_id", "acts", ["user_id"])
    op.create_index("ix_acts_wave", "acts", ["wave"])
    op.create_table(
        "appeals",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("note", sa.LargeBinary),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("post_id", SERIAL),
        sa.ForeignKeyConstraint(["post_id"], ["posts.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_appeals_name", "appeals", ["name"])
    op.create_index("ix_appeals_post_id", "appeals", ["post_id"])
    op.create_table(
        "claims",
        sa.Column("case_id", SERIAL, nullable=False),
        sa.Column("user_id", SERIAL, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"]),
        sa.PrimaryKeyConstraint("case_id"),
        sa.UniqueConstraint("user_id"),
    )
    op.create_table(
        "credentials",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("user_id", SERIAL, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"]),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("ix_credentials_user_id", "credentials", ["user_id"])
    op.create_table(
        "members",
        sa.Column("case_id", SERIAL, nullable=False),
        sa.Column("post_id", SERIAL, nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.ForeignKeyConstraint(["post_id"], ["posts.id"]),
        sa.PrimaryKeyConstraint("case_id", "post_id"),
    )
    op.create_index("ix_members_post_id", "members", ["post_id"])
    op.create_table(
        "notes",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("post_id", SERIAL, nullable=False),
        sa.Column("user_id", SERIAL, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("text", sa.LargeBinary),
        sa.ForeignKeyConstraint(["post_id"], ["posts.id"]),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_notes_post_id", "notes", ["post_id"])
    op.create_table(
        "skips",
        sa.Column("user_id", SERIAL, nullable=False),
        sa.Column("case_id", SERIAL, nullable=False),
        sa.Column("until", sa.Double),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"]),
        sa.PrimaryKeyConstraint("user_id", "case_id"),
    )
    op.create_table(
        "waiting",
        sa.Column("case_id", SERIAL, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("route", sa.Text, nullable=False),
        sa.Column("rank", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.PrimaryKeyConstraint("case_id", "label", "channel", "route"),
    )
    op.create_index("ix_waiting_channel", "waiting", ["label", "channel", "rank", "case_id"])
    op.create_index("ix_waiting_label", "waiting", ["label", "rank", "case_id"])
    op.create_index("ix_waiting_route", "waiting", ["label", "route", "rank", "case_id"])
    op.create_table(
        "decisions",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("act_id", SERIAL, nullable=False),
        sa.Column("post_id", SERIAL, nullable=False),
        sa.Column("case_id", SERIAL),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("was", sa.Text, nullable=False),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("replaces", SERIAL),
        sa.ForeignKeyConstraint(["act_id"], ["acts.id"]),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.ForeignKeyConstraint(["post_id"], ["posts.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_decisions_act_id", "decisions", ["act_id"])
    op.create_index("ix_decisions_post_id", "decisions", ["post_id"])
    _protect_the_record("acts", "decisions")


def _protect_the_record(*tables: str) -> None:
    if op.get_bind().dialect.name == "sqlite":
        body = f"BEGIN SELECT RAISE(ABORT, {REFUSAL}); END"
    else:
        refusing = f"BEGIN RAISE integrity_constraint_violation USING MESSAGE = {REFUSAL}; END"
        op.execute(f"CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ {refusing} $$")
        body = "EXECUTE FUNCTION refuse_change()"
    for table in tables:
        for change in ("update", "delete"):
            op.execute(f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} FOR EACH ROW {body}")
