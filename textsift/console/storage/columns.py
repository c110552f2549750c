"""Column types for what strangers write. PostgreSQL's text takes no NUL, and neither database half a surrogate pair."""

import hashlib
from typing import Any

from sqlalchemy import BigInteger, Dialect, Integer, LargeBinary, Text, TypeDecorator

from textsift.messages.json_text import from_json, to_json

Serial = BigInteger().with_variant(Integer, "sqlite")
_LONGEST_NAME = 200  # three of them fit into one entry of a PostgreSQL index


def as_name(value: str) -> str:
    """A string that can be indexed. It is the string itself, unless that is very long or no valid text.

    >>> as_name("u42"), as_name("a\\0b"), len(as_name("x" * 5000))
    ('u42', 'a\\\\x00b', 200)
    """
    name = value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 17]}…{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class Name(TypeDecorator[str]):
    """An id, an author, a channel or a label."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else as_name(value)


class AnyText(TypeDecorator[str]):
    """Comes back exactly as it was."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode(errors="surrogatepass")

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode(errors="surrogatepass")


class Json(TypeDecorator[Any]):
    """Keeps every digit of a number, as ids need."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else to_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(value)
