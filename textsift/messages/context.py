"""What a verdict says of a post's author and wave, and the record that announces a wave."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from textsift.config.settings import Action
from textsift.messages.records import Source

WAVE_ID = "^w[0-9a-f]{1,13}$"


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


class WaveDecision(NamedTuple):
    """A moderator's feedback on a wave."""

    wave: str
    action: Action
    feedback: str | int | float  # its id
    sent: float  # in seconds


class Decided(NamedTuple):
    """A decision that reaches a post, and what the post shares with that wave."""

    decision: WaveDecision
    kind: str
    indicator: str


@dataclass(slots=True)
class Context:
    """What is known of one post beyond its own text."""

    message: ContextMessage
    suspect: bool = False  # a good share of its wave was flagged
    decided: Decided | None = None
    announcement: WaveMessage | None = None


def wave_id(key: int) -> str:
    """
    >>> wave_id(255), wave_key(wave_id(255))
    ('w00000000000ff', 255)
    """
    return f"w{key:013x}"


def wave_key(id: str) -> int:
    return int(id[1:], 16)
