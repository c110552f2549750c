"""A verdict, and the records that carry it to a route's outputs."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from textsift.config.settings import Action, Route
from textsift.messages.context import Context, ContextMessage
from textsift.messages.formats.framing import SCHEMA_HEADER
from textsift.messages.json_text import MAX_DEPTH, finite, to_json
from textsift.messages.paths import field_at
from textsift.messages.posts import Post
from textsift.messages.records import Outgoing, Record, Source
from textsift.models.results import Result


class RuleCause(TypedDict):
    """A rule that matched, with its list's entry or, for a pattern, the text that it found, or else its `when`."""

    rule: str
    match: str
    cuts_words: NotRequired[bool]


class ScoreCause(TypedDict):
    """A score that reached a threshold."""

    model: str
    label: str
    score: float
    threshold: float
    when: NotRequired[str]
    never_block: NotRequired[bool]


class SignCause(TypedDict):
    """A phrase that kept the scores from blocking the post."""

    sign: Literal["self_harm"]
    match: str
    never_block: bool


class LimitCause(TypedDict):
    """The end of the text was not read, or likeness to corrected posts would have moved the action further."""

    limit: Literal["truncated", "likeness"]


class AuthorCause(TypedDict):
    """The author was flagged several times in the window, and a score came `near` its threshold."""

    context: Literal["author"]
    posts: int
    flagged: int
    near: ScoreCause


class WaveCause(TypedDict):
    """A good share of the post's wave was flagged, or a moderator's `feedback` gave the wave an `action`."""

    context: Literal["wave"]
    id: str
    posts: NotRequired[int]
    flagged: NotRequired[int]
    action: NotRequired[Action]
    feedback: NotRequired[str | float]


Cause = RuleCause | ScoreCause | SignCause | LimitCause | AuthorCause | WaveCause


class VerdictMessage(TypedDict):
    """A verdict."""

    schema: Literal[1]
    id: str | float
    source: NotRequired[Source]
    action: Action
    because: list[Cause]
    policy: str
    truncated: bool
    results: dict[str, Result]
    context: NotRequired[ContextMessage]  # for a post with an author
    text: NotRequired[str]
    links: NotRequired[list[str]]  # beside `text`, on a route with markup
    post: NotRequired[dict[str, Any]]


@dataclass(slots=True)
class Verdict:
    """The action for a post, what decided it, and the results that it rests on.

    >>> Verdict("review", True, {}, [{"limit": "truncated"}], "5e1f09c2").message("p1")["because"]
    [{'limit': 'truncated'}]
    """

    action: Action
    truncated: bool
    results: dict[str, Result]
    because: Sequence[Cause] = ()
    policy: str = ""  # the digest of the thresholds and rules
    failed: Sequence[str] = ()  # the rules and thresholds whose conditions failed on the post
    context: Context | None = None

    @property
    def flagged(self) -> bool:
        """By a score or a rule. That a text was too long to read says nothing against its author."""
        return self.action != "allow" and any("limit" not in cause for cause in self.because)

    @property
    def rules(self) -> list[str]:
        """The names of the rules that matched."""
        return [str(name) for cause in self.because if (name := cause.get("rule"))]

    def message(self, id: Any, source: Source | None = None) -> dict[str, Any]:
        """In the shape of a `VerdictMessage`."""
        head = {"schema": 1, "id": id, "source": source} if source else {"schema": 1, "id": id}
        message = {
            **head,
            "action": self.action,
            "because": list(self.because),
            "policy": self.policy,
            "truncated": self.truncated,
            "results": self.results,
        }
        if self.context:
            message["context"] = self.context.message
        return message


def verdict_records(record: Record, post: Post, verdict: Verdict, route: Route) -> Iterator[Outgoing]:
    """The verdict as each of the route's outputs wants it, if it does."""
    topic, partition = record.partition
    message = verdict.message(post.id, {"topic": topic, "partition": partition, "offset": record.offset})
    headers = record.headers and [header for header in record.headers if header[0] != SCHEMA_HEADER]
    for output in route.outputs:
        changes: dict[str, Any] = {}
        if output.models:
            changes["results"] = {name: result for name, result in verdict.results.items() if name in output.models}
        if changes.get("results") == {} or (output.actions and verdict.action not in output.actions):
            continue
        if output.copy_text:
            changes |= {"text": post.text} | ({"links": post.links} if route.markup == "html" else {})
        if output.copy_fields:
            changes["post"] = {path: finite(_copy(field_at(post.fields, path))) for path in output.copy_fields}
        yield Outgoing(output.output, record.key, to_json(message | changes), headers, partition)


def _copy(value: Any, depth: int = 0) -> Any:
    """A field as JSON can hold it: the bytes of Avro and Protobuf in base64, and nothing beyond the depth limit."""
    if isinstance(value, dict):
        return {key: _copy(item, depth + 1) for key, item in value.items()} if depth < MAX_DEPTH else None
    if isinstance(value, list):
        return [_copy(item, depth + 1) for item in value] if depth < MAX_DEPTH else None
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
