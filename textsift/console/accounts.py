"""Moderators and admins, their passwords, their sessions and their API tokens."""

import hashlib
import re
import secrets
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import BaseModel
from sqlalchemy import Connection, Row, func, select

from textsift.console.refusals import Conflict, Invalid, Missing, TooOften
from textsift.console.storage.database import Database
from textsift.console.storage.tables import claims, credentials, login_attempts, users

Role = Literal["moderator", "admin"]
Purpose = Literal["session", "token"]

SESSION_SECONDS = 12 * 3600
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 256
_ATTEMPT_SECONDS = 15 * 60
_ATTEMPTS_FROM_ONE_ADDRESS, _ATTEMPTS = 5, 25  # on one name
_HASHER = PasswordHasher()
_HASHING = threading.Lock()  # each hash takes 64 MB
_SIGNING_IN = threading.Semaphore(20)  # half of the server's threads, so that a flood leaves the others to moderators


class Filter(BaseModel, frozen=True):
    """The cases that a moderator asks for. An empty field takes any."""

    label: str = ""
    channel: str = ""
    route: str = ""


class Preferences(BaseModel, frozen=True):
    blurred: list[str] = ["sexual", "violence"]
    theme: Literal["system", "light", "dark"] = "system"
    shortcuts: bool = True
    filter: Filter = Filter()


@dataclass(frozen=True)
class User:
    id: int
    name: str
    role: Role
    disabled: bool
    preferences: Preferences

    @classmethod
    def of(cls, row: Row[Any]) -> "User":
        return cls(row.id, row.name, row.role, row.disabled, Preferences.model_validate(row.preferences))


def hashed(password: str) -> str:
    """Slow on purpose, so call it outside a transaction."""
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise Invalid(f"A password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    with _HASHING:
        return _HASHER.hash(password.encode(errors="surrogatepass"))


def add(db: Connection, name: str, role: Role, password_hash: str | None) -> User:
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name):
        raise Invalid("A name has up to 64 letters, digits and the signs . @ + - _, and begins with no sign.")
    if any(name.casefold() == taken.casefold() for taken in db.scalars(select(users.c.name))):
        raise Conflict(f"There is a user named {name} already.")
    db.execute(users.insert().values(name=name, role=role, password=password_hash, disabled=False, preferences={}))
    return named(db, name)


def named(db: Connection, name: str) -> User:
    if not (row := db.execute(users.select().where(users.c.name == name)).first()):
        raise Missing(f"There is no user named {name}.")
    return User.of(row)


def everyone(db: Connection) -> list[User]:
    return [User.of(row) for row in db.execute(users.select().order_by(users.c.disabled, users.c.name))]


def change(db: Connection, user: User, role: Role, disabled: bool) -> None:
    """Disabling ends the user's sessions, tokens and claim."""
    db.execute(users.update().where(users.c.id == user.id).values(role=role, disabled=disabled))
    if disabled:
        db.execute(credentials.delete().where(credentials.c.user_id == user.id))
        db.execute(claims.delete().where(claims.c.user_id == user.id))


def set_password(db: Connection, user: User, password_hash: str) -> None:
    """It ends the user's sessions, and lifts a limit on attempts."""
    db.execute(users.update().where(users.c.id == user.id).values(password=password_hash))
    db.execute(credentials.delete().where(credentials.c.user_id == user.id, credentials.c.purpose == "session"))
    db.execute(login_attempts.delete().where(login_attempts.c.name == user.name))


def prefer(db: Connection, user: User, **changes: Any) -> None:
    preferences = user.preferences.model_copy(update=changes).model_dump()
    db.execute(users.update().where(users.c.id == user.id).values(preferences=preferences))


def digest(secret: str) -> str:
    """A secret is random and long, so that a fast hash hides it."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def issue(db: Connection, user: User, purpose: Purpose, now: float) -> str:
    """The secret of a new session or token. Only its digest is stored."""
    if user.disabled:
        raise Conflict(f"{user.name} is disabled.")
    secret = f"ts_{secrets.token_urlsafe(32)}"
    db.execute(credentials.insert().values(digest=digest(secret), user_id=user.id, purpose=purpose, at=now))
    return secret


def revoke(db: Connection, user: User, secret_digest: str) -> None:
    db.execute(credentials.delete().where(credentials.c.user_id == user.id, credentials.c.digest == secret_digest))


def tokens(db: Connection, user: User) -> list[Row[Any]]:
    own = credentials.select().where(credentials.c.user_id == user.id, credentials.c.purpose == "token")
    return list(db.execute(own.order_by(credentials.c.at)))


def holder(db: Connection, secret: str, purpose: Purpose, now: float) -> User | None:
    """Every request asks, so that disabling takes effect at once."""
    query = (
        users.select().join(credentials).where(credentials.c.digest == digest(secret), credentials.c.purpose == purpose)
    )
    if purpose == "session":
        query = query.where(credentials.c.at > now - SESSION_SECONDS)
    row = db.execute(query.where(~users.c.disabled)).first()
    return User.of(row) if row else None


def check_password(database: Database, name: str, password: str, address: str) -> User | None:
    """None for a wrong name or password, or a disabled user: all take equally long. Raises `TooOften`."""
    if not _SIGNING_IN.acquire(blocking=False):
        raise TooOften("Too many people are signing in. Try again in a moment.")
    try:
        return _checked(database, name, password, address)
    finally:
        _SIGNING_IN.release()


def _checked(database: Database, name: str, password: str, address: str) -> User | None:
    now, attempts = database.clock(), login_attempts.c
    with database.writing() as db:  # counted beforehand, or attempts sent at once would all pass the limit
        recent = select(func.count()).where(attempts.name == name, attempts.at > now - _ATTEMPT_SECONDS)
        from_here = db.execute(recent.where(attempts.address == address)).scalar_one()
        if from_here >= _ATTEMPTS_FROM_ONE_ADDRESS or db.execute(recent).scalar_one() >= _ATTEMPTS:
            raise TooOften(f"Too many wrong passwords. Try again in {_ATTEMPT_SECONDS // 60} minutes, or ask an admin.")
        db.execute(login_attempts.insert().values(name=name, address=address, at=now))
        row = db.execute(users.select().where(users.c.name == name, ~users.c.disabled)).first()
    stored = (row and row.password) or _decoy()
    try:
        with _HASHING:
            _HASHER.verify(stored, password.encode(errors="surrogatepass"))
    except VerificationError:
        return None
    with database.writing() as db:
        db.execute(login_attempts.delete().where(attempts.name == name, attempts.address == address))
    return User.of(row) if row else None


@cache
def _decoy() -> str:
    return hashed(secrets.token_urlsafe(32))


def expire(db: Connection, now: float) -> None:
    db.execute(credentials.delete().where(credentials.c.purpose == "session", credentials.c.at < now - SESSION_SECONDS))
    db.execute(login_attempts.delete().where(login_attempts.c.at < now - _ATTEMPT_SECONDS))
