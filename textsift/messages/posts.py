"""From a record's fields to the post that is judged."""

import base64
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import Field

from textsift.config.settings import NO_ROUTE, Route
from textsift.messages.dead_letters import Rejected
from textsift.messages.json_text import type_name
from textsift.messages.markup import Visible, read_html
from textsift.messages.paths import Ciphertext, as_text, field_at, fields_at, values_at
from textsift.messages.records import Record
from textsift.messages.validation import Id, Message, validated
from textsift.models.results import Reason

# Every reason for skipping a record, and so every value of that metric's `reason` label.
SKIPS = ("tombstone", "only", "missing_text")
_PLAIN_IDS = (str, int, type(None))  # valid whatever their value


class PostMessage(Message, title="Post"):
    """A post, with a route's default `text_field` and `id_field`. Other fields are ignored.

    So is `models`, unless the route's `models_field` names it.
    """

    text: str = Field(description="a string")
    id: Id = None
    models: list[str] | None = Field(None, description="a list of names")


class Skipped(Exception):
    """This record is no post, and its route says to pass over it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Part(NamedTuple):
    """One field's share of a post's text."""

    field: str | None  # None where the record is nothing but text
    sent: str
    visible: Visible


@dataclass(slots=True)
class Post:
    """What the models and the policy are given.

    >>> route = Route(text_field=["title", "body"], markup="html")
    >>> post = read_post({"title": "Hi", "body": "<p>See <a href='/a'>this</a></p>"}, route, ["spam"], "posts:0:7")
    >>> post.id, post.text, post.links
    ('posts:0:7', 'Hi\\nSee this', ['/a'])
    """

    id: Id
    text: str
    models: Sequence[str]
    fields: Mapping[str, Any]
    parts: Sequence[Part] = ()  # empty where the text is one field, just as it was sent
    route: Route = NO_ROUTE  # that it was read by
    record: Record | None = None  # if it came from Kafka
    retry_id: str = ""  # if it came with an id from a caller who may send it again
    explain: bool = False  # whether its results are to have reasons

    @property
    def links(self) -> list[str]:
        """The targets of the links in its markup."""
        return [link for part in self.parts for link in part.visible.links]

    def located(self, reason: Reason) -> Reason:
        """A model's reason points into `text`. This one points into the field where it begins, as that was sent."""
        start, end = reason["start"], reason["end"]
        for field, sent, visible in (part for part in self.parts if part.visible.text):
            if start < len(visible.text):
                start, end = visible.source_span(max(start, 0), min(max(end, 1), len(visible.text)))
                text = sent[start:end].encode(errors="replace").decode()
                moved = Reason(start=start, end=end, text=text, weight=reason["weight"])
                if field is not None:
                    moved["field"] = field
                return moved
            start, end = start - len(visible.text) - 1, end - len(visible.text) - 1
        return reason


def read_record(
    record: Record, decode: Callable[[Record], Mapping[str, Any] | str], route: Route, served: Sequence[str]
) -> Post:
    """`served` names the models, for a route that chooses none. Raises `Skipped`, `Rejected` or `TryLater`."""
    if record.value is None:
        raise Skipped("tombstone")
    post = read_post(decode(record), route, route.models or served, record.place)
    post.record, post.explain = record, route.explain
    return post


def read_post(fields: Mapping[str, Any] | str, route: Route, models: Sequence[str], place: str | int) -> Post:
    """`fields` are what the route's decoder gave, `models` are the route's, and `place` stands in for a missing id.

    Raises `Skipped` or `Rejected`.
    """
    if isinstance(fields, str):
        return replace(post_of(place, [(None, fields)], route.markup, models, {}), route=route)
    for path, wanted in route.only.items():
        _require_plain(fields_at(fields, path))
        if set(map(as_text, wanted)).isdisjoint(values_at(fields, path)):
            raise Skipped("only")
    texts = _texts(fields, route)
    for id_field in route.id_fields:
        if (id := field_at(fields, id_field)) is not None:
            break
    if isinstance(id, bytes):
        id = base64.b64encode(id).decode()
    if id == "" and route.format == "protobuf":  # which cannot tell that from no id
        id = None
    chosen = field_at(fields, route.models_field) if route.models_field else None
    if chosen is not None or type(id) not in _PLAIN_IDS:
        validated(PostMessage, {"id": id, "text": "", "models": chosen}, {"id": id_field, "models": route.models_field})
    for name in chosen or ():
        if name not in models:
            detail = f"`{route.models_field}` names {name[:64]!r}, but the route has {', '.join(models)}"
            raise Rejected("unknown_model", detail)
    id, paths = place if id is None else id, route.text_fields
    if route.markup == "none" and len(paths) == 1 and texts[0][0] == paths[0]:
        return Post(id, texts[0][1], chosen or models, fields, (), route)
    plain = [path for path in paths if route.markup_fields and path not in route.markup_fields]
    unmarked = {found for path in plain for found, _ in fields_at(fields, path)}
    return replace(post_of(id, texts, route.markup, chosen or models, fields, unmarked), route=route)


def post_of(
    id: Id,
    texts: Sequence[tuple[str | None, str]],
    markup: str,
    models: Sequence[str],
    fields: Mapping[str, Any],
    unmarked: Container[str] = (),
) -> Post:
    """Joins the fields' texts, each given with its path, by line breaks. The `unmarked` paths have no markup."""
    parts = [
        Part(path, sent, read_html(sent) if markup == "html" and path not in unmarked else Visible(sent))
        for path, sent in texts
    ]
    return Post(id, "\n".join(part.visible.text for part in parts if part.visible.text), models, fields, parts)


def _require_plain(found: Sequence[tuple[str, Any]]) -> None:
    for path, value in found:
        if isinstance(value, Ciphertext):
            detail = f"`{path[:100]}` is under the schema's ENCRYPT rule, and textsift does not decrypt"
            raise Rejected("encrypted", f"{detail}; route a topic that has it as plain text")


def _texts(fields: Mapping[str, Any], route: Route) -> list[tuple[str, str]]:
    texts = [found for path in route.text_fields for found in fields_at(fields, path) if found[1] != route.placeholder]
    _require_plain(texts)
    for path, value in texts:
        if not isinstance(value, str):
            raise Rejected("invalid_text", f"`{path[:100]}` is {type_name(value)}, not a string")
    if texts:
        return texts
    if route.missing_text == "skip":
        raise Skipped("missing_text")
    raise Rejected("missing_text", f"no text at `{'` or `'.join(route.text_fields)}`")
