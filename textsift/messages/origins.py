"""Who wrote a post, where and when. A value that is missing or of no use is None, and never rejects the post."""

import base64
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from textsift.messages.json_text import Numeral
from textsift.messages.paths import Ciphertext, as_text, field_at
from textsift.messages.posts import Post

_MOST_SECONDS = 1e11  # the year 5138; a larger number is in a smaller unit


def name_at(post: Post, path: str) -> str | None:
    """An author or a channel. Ids come as strings or as numbers, so 42 and "42" are the same.

    >>> post = Post("p1", "hello", [], {"by": {"id": 42}})
    >>> name_at(post, "by.id"), name_at(post, "by")
    ('42', None)
    """
    value = field_at(post.fields, path) if path else None
    if isinstance(value, str):
        return value if value.strip() and not isinstance(value, Ciphertext) else None
    if isinstance(value, bytes):
        return base64.b64encode(value).decode() or None
    return as_text(value) if isinstance(value, int | float | Numeral) and not isinstance(value, bool) else None


def milliseconds(value: Any) -> int | None:
    """Since 1970, from seconds, milliseconds, microseconds, nanoseconds or ISO 8601. A time with no zone is in UTC.

    >>> [milliseconds(time) for time in (1700000000, "1700000000000", "2023-11-14T23:13:20+01:00", "soon")]
    [1700000000000, 1700000000000, 1700000000000, None]
    """
    if isinstance(value, (str, Numeral)):
        value = _parsed(str(value).strip())
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if type(value) in (int, float) and value >= 0:
        for in_a_second in (1, 1_000, 1_000_000, 1_000_000_000):
            if value < _MOST_SECONDS * in_a_second:
                return round(value * 1000 / in_a_second)
    return None


def _parsed(text: str) -> float | datetime | None:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    return None
