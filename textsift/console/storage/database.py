"""The connection, and the one lock under which everything is written."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, create_engine, event, exc, make_url
from sqlalchemy.engine import URL

from textsift.errors import TextsiftError, UsageError

_PATIENCE_SECONDS = 20
# Twenty moderators write a few times a second, so writers can take turns. No two can then claim or decide one case.
_LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(8090)"}
# A commit is on the disk when it returns, and erased text is overwritten.
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "foreign_keys = ON", "cache_size = -4000")


class DatabaseAway(TextsiftError):
    """The database did not do it this time. Trying again may work."""


class Database:
    """Any thread may use it. Opening it creates the tables, or migrates them.

    with Database("sqlite:///textsift-console.db").writing() as db:
        queue.claim(db, user, Filter(), now, seconds=600)
    """

    def __init__(self, url: str, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self._url = parsed(url)
        self._engine = _sqlite(self._url) if self._url.drivername == "sqlite" else _postgresql(self._url)
        self._turn = threading.Lock()  # SQLite's own waiting is by sleeps, in which a busy writer starves the others
        self._migrate()

    def __str__(self) -> str:
        return self._url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as db:
                yield db
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if isinstance(error, exc.IntegrityError | exc.DataError):  # our own mistake, whose words may quote a post
                raise
            cause = str(getattr(error, "orig", "all connections are in use")).strip().splitlines()[0]
            raise DatabaseAway(f"cannot use the database {self}: {cause}") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, beside which no other writes. It commits unless the block raises."""
        if not self._turn.acquire(timeout=_PATIENCE_SECONDS):
            raise DatabaseAway(f"cannot use the database {self}: another write does not end")
        try:
            with self.reading() as db, db.begin():
                db.exec_driver_sql(_LOCKS[db.dialect.name])
                yield db
        finally:
            self._turn.release()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "textsift.console.storage:migrations")
        with self.writing() as db:
            config.attributes["connection"] = db
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise UsageError(f"the database {self} is of a later textsift, or of another program") from error

    def drop_old_pages(self) -> None:
        """After an erasure. SQLite's log holds the rows as they were; PostgreSQL reuses their space in its own time."""
        if self._url.drivername == "sqlite":
            with self.reading() as db:
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()


def parsed(url: str) -> URL:
    try:
        found = make_url(url)
    except (exc.ArgumentError, ValueError):
        found = None
    if found and found.get_backend_name() in ("postgres", "postgresql"):
        return found.set(drivername="postgresql+psycopg")
    if found and found.get_backend_name() == "sqlite" and found.database not in (None, "", ":memory:"):
        return found.set(drivername="sqlite")
    raise UsageError("wrong setting: console.database: write sqlite:///FILE, or postgresql://USER:PASSWORD@HOST/NAME")


def is_missing(url: str) -> bool:
    """Whether opening it would create a file."""
    return (found := parsed(url)).drivername == "sqlite" and not Path(found.database or "").exists()


def _sqlite(url: URL) -> Engine:
    if not (path := Path(url.database or "")).exists():
        try:
            path.touch(0o600)  # it holds posts and password hashes
        except OSError as error:
            raise UsageError(f"cannot create the database {path}: {error.strerror}") from error
    options = {"timeout": _PATIENCE_SECONDS, "isolation_level": None}
    engine = create_engine(url, connect_args=options, pool_size=10, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(url: URL) -> Engine:
    # A console that hangs, or whose host is gone, must not keep the lock.
    limits = f"-c lock_timeout={_PATIENCE_SECONDS}s -c idle_in_transaction_session_timeout=120s"
    defaults = {"connect_timeout": "5", "tcp_user_timeout": "30000", "options": limits}
    return create_engine(url.set(query=defaults | url.query), pool_size=10, pool_pre_ping=True, hide_parameters=True)
