"""Whose text is to be erased, and whether a stored thing is theirs."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from textsift.config.settings import Route
from textsift.messages.feedback import NAMES, names_in
from textsift.messages.json_text import from_json, too_deep
from textsift.messages.markup import read_html
from textsift.messages.paths import values_at
from textsift.models.labelled.marks import folded, marks_of

_NO_TEXTS = ("id", "model", "label", "labels", "unknown", "links", *NAMES)  # in feedback
_DISTINCT = 12  # characters; a shorter text would be found by chance inside a record that cannot be read


@dataclass
class Subject:
    """Exactly one of `post`, `author` and `text` is given.

    >>> subject = Subject(post="p7")
    >>> subject.add_text("My address is 1 Main St")
    >>> subject.in_record(b'{"text": "my  address is 1 main st"}'), subject.in_record(b'{"post": "p8", "text": "hi"}')
    (True, False)
    """

    post: str | None = None
    author: str | None = None
    text: str | None = None
    texts: set[str] = field(default_factory=set)  # that are known to be the subject's
    fingerprints: set[int] = field(default_factory=set)  # of those, and of any that have expired

    def __post_init__(self) -> None:
        self.add_text(self.text or "")

    def add_text(self, text: str) -> None:
        if text.strip():
            self.texts.add(text)
            self.fingerprints.add(marks_of(text).fingerprint)

    def is_named(self, post: str | None, author: str | None) -> bool | None:
        """None if those names leave it open. Another person may well have written the same words."""
        ours, theirs = (self.post, post) if self.post is not None else (self.author, author)
        return None if ours is None or theirs is None else ours == theirs

    def has_text(self, text: str) -> bool:
        """As it is, or as markup."""
        readings = {text, read_html(text).text} if "<" in text or "&" in text else {text}
        return any(marks_of(reading).fingerprint in self.fingerprints for reading in readings)

    def in_record(self, value: bytes, route: Route | None = None) -> bool:
        """For feedback as it was sent or, with its route, a post. It may be damaged in any way."""
        raw = value.decode(errors="replace")
        if (fields := _fields(raw)) is None:
            return self._in_damaged(raw, route)
        if route:
            named = self.is_named(_first_at(fields, route.id_fields), _first_at(fields, [route.author_field]))
        else:
            names = names_in(fields)
            named = self.is_named(names.get("post"), names.get("author"))
        texts = _strings(fields if route else {name: v for name, v in fields.items() if name not in _NO_TEXTS})
        return any(map(self.has_text, texts)) if named is None else named

    def _in_damaged(self, raw: str, route: Route | None) -> bool:
        plain, wanted = folded(raw), [text for text in self.texts if len(text) >= _DISTINCT]
        spellings = [spelt for text in wanted for spelt in (text, json.dumps(text)[1:-1])]
        pairs = [("post", self.post), ("id", self.post), ("author", self.author)]
        if route:
            pairs += [(re.escape(path), self.post) for path in route.id_fields]
            pairs.append((re.escape(route.author_field), self.author))
        named = [rf'"{key}"\s*:\s*"?{re.escape(name)}["\s,}}]' for key, name in pairs if name is not None]
        return self.has_text(raw) or any(folded(s) in plain for s in spellings) or any(re.search(n, raw) for n in named)


def _fields(raw: str) -> Mapping[str, Any] | None:
    """After any Schema Registry prefix or byte order mark."""
    start = raw.find("{", 0, 8)
    try:
        found = None if start < 0 or too_deep(raw) else from_json(raw[start:])
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


def _first_at(fields: Mapping[str, Any], paths: Sequence[str]) -> str | None:
    return next((value for path in paths for value in values_at(fields, path) if value.strip()), None)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | Sequence):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(part)
