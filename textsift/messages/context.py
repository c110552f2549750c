"""What a verdict says of a post's author and wave, and the record that announces a wave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from textsift.messages.records import Source


class AuthorCounts(TypedDict):
    """The author's posts in the window, this one included, and those that were flagged with no help from context."""

    posts: int
    flagged: int


class WaveCounts(TypedDict):
    """The same for the post's wave."""

    id: str
    posts: int
    authors: int
    flagged: int


class ContextMessage(TypedDict):
    """The counts, or else `unavailable`, if the store did not answer."""

    author: NotRequired[AuthorCounts]
    wave: NotRequired[WaveCounts]
    unavailable: NotRequired[Literal[True]]


class WaveMessage(TypedDict):
    """A wave whose authors have doubled. `members` are its latest posts from Kafka."""

    schema: Literal[1]
    id: str
    posts: int
    authors: int
    flagged: int
    kind: str  # of what its posts share: host, site, page, phone, handle, word or copies
    indicator: str | None  # None for near copies
    members: list[Source]


@dataclass(slots=True)
class Context:
    """What is known of one post beyond its own text."""

    message: ContextMessage
    keys: Sequence[int] = ()  # of each wave that it is in, or would be in if that had five authors here
    suspect: bool = False  # a good share of its wave was flagged
    indicator: str = ""  # that its wave shares
    announcement: WaveMessage | None = None


def wave_id(key: int) -> str:
    return f"w{key:013x}"
