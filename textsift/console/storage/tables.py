"""Today's tables. A change here needs a migration, and a test checks that the two agree. Times are Unix seconds."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    select,
)

from textsift.console.storage.columns import AnyText, Json, Name, Serial

metadata = MetaData()


def _id() -> Column[int]:
    return Column("id", Serial, primary_key=True)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _link(name: str, table: str, **options: Any) -> Column[int]:
    return Column(name, Serial, ForeignKey(f"{table}.id"), **options)


# People

users = Table(
    "users",
    metadata,
    _id(),
    _required("name", Name, unique=True),
    _required("role", Text),
    Column("password", Text),  # its Argon2 hash; none for a user who has tokens alone
    _required("disabled", Boolean),
    _required("preferences", Json),
)
credentials = Table(
    "credentials",
    metadata,
    Column("digest", Name, primary_key=True),  # of the cookie or the token
    _link("user_id", "users", nullable=False, index=True),
    _required("purpose", Text),  # session or token
    _required("at", Double),
)
login_attempts = Table(
    "login_attempts",
    metadata,
    _id(),
    _required("name", Name, index=True),
    Column("address", Name),
    Column("at", Double),
)

# Posts, and the work on them

posts = Table(
    "posts",
    metadata,
    _id(),
    _required("place", Name),  # topic:partition:offset
    _required("name", Name),  # its id, for looking up
    _required("identity", Json),  # its `id` and `source`, as the verdict has them
    Column("key", LargeBinary),
    _required("route", Name),
    Column("channel", Name),
    Column("author", Name, index=True),
    Column("wave", Name, index=True),
    Column("text", AnyText),  # none if it could not be fetched, or is erased
    Column("links", Json),  # the targets in its markup, on a route that has any
    Column("wording", BigInteger, index=True),  # a digest of the text
    Column("fingerprint", BigInteger),  # and of the text with its links, which is equal for exact repeats
    _required("verdict", Json),
    _required("at_risk", Boolean),  # it has a sign of self-harm, so that it is never decided with its wave
    _required("action", Text),  # that holds now
    Column("decision_id", Serial),  # that holds now
    _required("at", Double),  # of the verdict
    _required("stored", Double),
    Column("erased", Text),  # forgotten or expired
    Column("spans", Json),  # by label, the places of its deciding words; none until a worker has answered
    Index("ix_posts_name", "name", "place", unique=True),
    Index("ix_posts_place", "place"),
    Index("ix_posts_expiry", "erased", "stored"),
)
cases = Table(
    "cases",
    metadata,
    _id(),
    _required("queue", Text),  # review, audit or appeal
    _required("state", Text),  # waiting, decided, or closed when its posts were erased
    _required("rank", Integer),  # the lowest comes first
    _required("size", Integer),  # its posts
    Column("fingerprint", BigInteger, index=True),  # while repeats may join it
    _required("opened", Double),
    Column("act_id", Serial),  # that decided it
    Index("ix_cases_state", "state", "queue", "opened"),
)
members = Table(
    "members",
    metadata,
    _link("case_id", "cases", primary_key=True),
    _link("post_id", "posts", primary_key=True, index=True),
)
# The waiting cases, once for each filter that finds them, so that the next is the first entry of an index.
waiting = Table(
    "waiting",
    metadata,
    _link("case_id", "cases", primary_key=True),
    Column("label", Name, primary_key=True),  # empty for any
    Column("channel", Name, primary_key=True),
    Column("route", Name, primary_key=True),
    _required("rank", Integer),
    Index("ix_waiting_label", "label", "rank", "case_id"),
    Index("ix_waiting_channel", "label", "channel", "rank", "case_id"),
    Index("ix_waiting_route", "label", "route", "rank", "case_id"),
)
claims = Table(
    "claims",
    metadata,
    _link("case_id", "cases", primary_key=True),
    _link("user_id", "users", nullable=False, unique=True),
    _required("until", Double),
)
skips = Table(
    "skips",
    metadata,
    _link("user_id", "users", primary_key=True),
    _link("case_id", "cases", primary_key=True),
    Column("until", Double),  # none for an appeal against that user's own decision
)
appeals = Table(
    "appeals",
    metadata,
    _id(),
    _required("name", Name, index=True),  # the post's id
    Column("note", AnyText),
    _required("at", Double),
    _link("post_id", "posts", index=True),  # none until the post is found
)
waves = Table(
    "waves",
    metadata,
    Column("id", Name, primary_key=True),
    _required("posts", BigInteger),
    _required("authors", BigInteger),
    _required("flagged", BigInteger),
    Column("indicator", AnyText),
    _required("seen", Double, index=True),
    Column("act_id", Serial),  # that decided it
)

# The record. Triggers refuse to change or delete a row of `acts` or `decisions`.

acts = Table(  # one thing that a moderator did, to a case or to a wave
    "acts",
    metadata,
    _id(),
    _required("name", Text),
    _link("user_id", "users", nullable=False, index=True),
    _required("at", Double),
    Column("action", Text),  # none where it takes another back
    _required("labels", Json),
    _link("case_id", "cases"),
    Column("wave", Name, index=True),
    _link("undoes", "acts", unique=True),
    _required("feedback", Json),  # the ids of the pieces that it sent
    _required("tallies", Json),  # what it added to them
)
decisions = Table(  # what an act did to one post
    "decisions",
    metadata,
    _id(),
    _required("name", Text),
    _link("act_id", "acts", nullable=False, index=True),
    _link("post_id", "posts", nullable=False, index=True),
    _link("case_id", "cases"),
    _required("action", Text),
    _required("was", Text),
    _required("queue", Text),
    Column("replaces", Serial),  # the decision that held until then
)
notes = Table(
    "notes",
    metadata,
    _id(),
    _link("post_id", "posts", nullable=False, index=True),
    _link("user_id", "users", nullable=False),
    _required("at", Double),
    Column("text", AnyText),  # erased with its post, which it may quote
)

# Bookkeeping

outbox = Table(  # written with each decision, and deleted once Kafka has it
    "outbox",
    metadata,
    _id(),
    _required("kind", Text),  # decision, feedback or undo
    Column("key", LargeBinary),
    _required("value", LargeBinary),
    Column("post_id", Serial, index=True),  # whose text it holds
    _required("due", Double),
    sqlite_autoincrement=True,
)
positions = Table(  # written with the cases that were read up to there
    "positions",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("partition", Integer, primary_key=True),
    _required("offset", BigInteger),
    Column("topic_id", Text),
)
learners = Table(  # the models that take feedback, kept for when Kafka is away
    "learners", metadata, Column("name", Name, primary_key=True), _required("model", Json)
)
forgotten = Table(  # so that a post which is still on its way is not stored
    "forgotten", metadata, Column("digest", Text, primary_key=True), _required("at", Double, index=True)
)
tallies = Table(
    "tallies",
    metadata,
    Column("day", Integer, primary_key=True),  # since 1970, in UTC
    Column("measure", Text, primary_key=True),
    Column("label", Name, primary_key=True),
    _required("count", BigInteger),
)
queue_sizes = Table(
    "queue_sizes",
    metadata,
    Column("hour", Integer, primary_key=True, autoincrement=False),  # since 1970
    _required("cases", BigInteger),  # the most that waited in that hour
    _required("oldest", Double),  # and the longest wait, in seconds
)


def next_id(db: Connection, table: Table) -> int:
    """For inserting many rows that refer to each other. Only one transaction writes at a time."""
    return (db.scalar(select(func.max(table.c.id))) or 0) + 1


def insert(db: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Unlike SQLAlchemy's, it takes an empty list for no row."""
    if rows:
        db.execute(table.insert(), rows)


def put(db: Connection, table: Table, new: Mapping[str, Any], changed: Mapping[str, Any] | None = None) -> None:
    """Inserts a row. If its key is taken, that row gets the `changed` values, or else the new ones."""
    same = [column == new[column.name] for column in table.primary_key]
    if not db.execute(table.update().where(*same).values(changed or new)).rowcount:
        db.execute(table.insert(), new)
