"""A verdict with its post, as they came from Kafka, and the row that the two make."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cache
from typing import Any

import orjson

from textsift.config.settings import Route
from textsift.console.cases.arrivals import Arrival
from textsift.console.cases.waves import WaveNews
from textsift.console.storage.columns import as_name
from textsift.decision.review import ReviewedVerdict
from textsift.decision.rules.subject import Subject
from textsift.decision.self_harm import sign_in
from textsift.kafka.sources import Place
from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.decoders import Decoder
from textsift.messages.formats.plain import decode_json
from textsift.messages.json_text import Numeral, finite
from textsift.messages.origins import name_at
from textsift.messages.paths import as_text
from textsift.messages.posts import Post, Skipped, read_post
from textsift.messages.records import Partition, Record
from textsift.models.labelled.marks import marks_of
from textsift.models.results import Classification

log = logging.getLogger(__name__)

_READ_CHARACTERS = 40_000  # as by the workers


@cache
def _warn_once(message: str, topic: str) -> None:
    log.warning(message, topic)


@dataclass(slots=True)
class Sighting:
    """Most verdicts are only glanced at, so this reads no more of one than it is asked for."""

    record: Record
    action: str
    source: Place | None
    wave: WaveNews | None
    post: Record | None = None

    @classmethod
    def of(cls, record: Record) -> "Sighting | None":
        """None for a record that is no verdict."""
        try:
            verdict = _fields(record)
            action, at = verdict["action"], verdict.get("source")
            source = at and (Partition(str(at["topic"]), int(at["partition"])), int(at["offset"]))
        except (Rejected, LookupError, TypeError, ValueError, AttributeError, OverflowError):
            return None
        sound = action in ("allow", "review", "block") and (not source or source[0].partition >= 0)
        return cls(record, action, source or None, _wave_in(verdict.get("context"))) if sound else None

    @property
    def place(self) -> str:
        """Of the post."""
        return "{}:{}:{}".format(*self.source[0], self.source[1]) if self.source else self.record.place

    @property
    def size(self) -> int:
        return self.record.size + (self.post.size if self.post else 0)

    def draw(self) -> float:
        """Evenly spread from 0 to 1, and the same each time that the post's verdict is read."""
        return int.from_bytes(hashlib.blake2b(self.place.encode(errors="replace"), digest_size=6).digest()) / 2**48

    def author(self, route: Route, decode: Decoder) -> str | None:
        return _named(self._post_fields(decode), route.author_field)

    def _post_fields(self, decode: Decoder) -> dict[str, Any] | str:
        try:
            return decode(self.post) if self.post else {}
        except Rejected:
            return {}

    def arrival(self, route: Route, decode: Decoder, now: float) -> Arrival | None:
        """None if the verdict lacks a part, or has one of the wrong type."""
        verdict = _fields(self.record)
        if isinstance(verdict.get("id"), float):  # orjson has rounded it
            verdict["id"] = finite(decode_json(self.record)["id"])
        try:
            copied = ReviewedVerdict.model_validate(verdict)
        except ValueError:
            return None
        if not isinstance(verdict["id"], str | int | float | Numeral):
            return None
        name, post = as_name(as_text(verdict["id"])), self._post(route, decode)
        if post and post.id not in (self.place, verdict["id"]):
            post = None  # the topic was made again, and another post has that offset
        text = post.text if post else copied.text if "text" in verdict else None
        if text is None:
            _warn_once("a post of %s is gone or unreadable; does the console have the workers' --config?", route.input)
        links = (post.links if route.markup == "html" else None) if post else copied.links
        wording = marks_of(text).fingerprint if text else None
        fields = post.fields if post else verdict.get("post")
        at = min(self.record.timestamp / 1000, now) if self.record.timestamp > 0 else now
        row = {
            "place": as_name(self.place),
            "name": name,
            "identity": {"id": verdict["id"], "source": verdict.get("source")},
            "key": self.record.key,
            "route": as_name(route.input),
            "channel": _named(fields, route.channel_field),
            "author": _named(fields, route.author_field),
            "wave": self.wave and self.wave.id,
            "text": text,
            "links": links,
            "wording": wording,
            "fingerprint": marks_of(text or "", links).fingerprint if links else wording,
            "verdict": {name: value for name, value in verdict.items() if name not in ("text", "links")},
            "at_risk": _at_risk(copied, text or ""),
            "action": self.action,
            "at": at,
        }
        return Arrival(row, min(at, self.post.timestamp / 1000) if self.post and self.post.timestamp > 0 else at)

    def _post(self, route: Route, decode: Decoder) -> Post | None:
        try:
            return read_post(self._post_fields(decode), route, (), self.place)
        except (Rejected, Skipped):
            return None


def _at_risk(verdict: ReviewedVerdict, text: str) -> bool:
    """A verdict names such a sign only where it prevented a block, so the workers' test is made here again."""
    found = Classification(False, {}, {name: result["scores"] for name, result in verdict.results.items()})
    return sign_in(found, Subject(Post(None, text[:_READ_CHARACTERS], (), {}))) is not None


def _wave_in(context: object) -> WaveNews | None:
    return WaveNews.read(context["wave"]) if isinstance(context, dict) and "wave" in context else None


def _fields(record: Record) -> Any:
    try:
        return orjson.loads(record.value or b"")
    except orjson.JSONDecodeError:  # it refuses half a surrogate pair, which an id or a text may have
        return decode_json(record)


def _named(fields: object, path: str) -> str | None:
    name = name_at(Post(None, "", (), fields), path) if isinstance(fields, dict) else None
    return name and as_name(name)
