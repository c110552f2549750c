"""What every store does. It is given digests, times and flags, and never a text.

A post is counted for its author, and for each *group* that it is in: one for each of its indicators, and one for the
near copies of a *leader*, which is the first such post. A group with five authors in the window is a wave.

Counts go by the posts' own times, so that a backlog gives the counts that it would have given live. Nothing is dropped
on one post's word: what is idle expires by the store's clock, and what is in use is trimmed to the post's `horizon`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from textsift.config.settings import ContextSettings
from textsift.errors import TextsiftError

WAVE_AUTHORS = 5
FLAGGED_AUTHORS = 3  # that a suspect wave needs, so that one abuser cannot cast suspicion on a crowd
NEAR = 0.45  # the similarity that a near copy has to a post of its group
AKIN = 0.2  # and to the group's leader, so that a group cannot drift from text to text
MOST_COUNTED = 50_000  # posts of one author or group
LEAST_KEPT = 50  # posts of a group in use, where the large groups would crowd out the others
MOST_MEMBERS = 10  # that an announcement names


class StoreAway(TextsiftError):
    """The store did not answer in time, or refused."""


class Bounds(NamedTuple):
    """The settings as the stores use them."""

    window: int  # milliseconds before a post that count
    slack: int  # milliseconds after it, for posts that overtook it on another partition
    idle: int  # milliseconds by the store's clock, for which what is not used is kept
    share: float
    posts: int  # that are remembered for their authors
    marks: int  # indicators and bands of sketches that are remembered
    answers: int  # that are remembered for a replay
    members: int  # posts in groups that are remembered

    @classmethod
    def of(cls, settings: ContextSettings) -> "Bounds":
        window, most = round(settings.window_seconds * 1000), settings.max_posts
        return cls(
            window, window // 60, window + 3_600_000, settings.wave_share, most, most // 3, most // 20, most // 10
        )


@dataclass(slots=True)
class Sighting:
    """One post. Every digest is a positive integer that a double holds."""

    id: int  # the same when the post is replayed
    author: int
    time: int  # in milliseconds, above 0
    horizon: int  # what is older than this time is of no more use
    flagged: bool
    source: str  # its place in Kafka, if it has one
    indicators: dict[int, float]  # the weight of each, by the key of its group
    key: int = 0  # of its near copies' group, should it be their leader; 0 if it has no words to copy
    weight: int = 0  # of that group
    sketch: bytes = b""
    bands: Sequence[int] = ()  # near copies are likely to share one


class Wave(NamedTuple):
    key: int
    posts: int
    authors: int
    flagged: int
    suspect: bool  # a good share of it was flagged
    members: list[str] | None  # the latest sources, if this post has doubled its authors, and so is to announce it


# For the window of one post, which they include: its author's posts and flagged posts, the key of its near copies'
# group or 0, and its wave. Of several waves that is a suspect one before others, and then the most authors by weight.
Counts = tuple[int, int, int, Wave | None]


class Store(Protocol):
    """Any thread may call it. Each method may block, and may raise `StoreAway`."""

    def count(self, sightings: Sequence[Sighting]) -> list[Counts]:
        """Counts each in order. One that was counted lately changes nothing, and gets the same answer again."""

    def forget(self, author: int) -> int:
        """Takes an author's posts out of all counts, and returns their number."""

    def check(self) -> None:
        """Returns if it could count now."""
