"""Campaigns mixed into real streams, and what context adds to the flagged share of those streams."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.context.campaigns import Writer
from benchmarks.context.cost import BATCH, post_at, tracker_at
from benchmarks.corpora import Row
from textsift.decision.policy import Policy
from textsift.decision.rules.subject import Subject
from textsift.judge.counting import Counting
from textsift.messages.posts import Post
from textsift.messages.verdicts import Verdict
from textsift.models.results import Classification

POSTS, FEW = 100, 3  # of a campaign, and the waves that count as its own
_SECONDS = 900  # that a campaign lasts


class Found(NamedTuple):
    share: float  # of the campaign's posts after its tenth, in its few largest waves
    waves: int
    strangers: float  # their share of the posts in those waves


def busiest(rows: Sequence[Row]) -> tuple[float, list[Row]]:
    """When the stream's busiest quarter of an hour begins, and its posts from an hour before that to the end of it."""
    start = Counter(row["at"] // _SECONDS for row in rows).most_common(1)[0][0] * _SECONDS
    return start, [row for row in rows if start - 3600 < row["at"] < start + _SECONDS]


def find(start: float, rows: Sequence[Row], write: Writer, seed: int) -> Found:
    """No post is flagged, so the models are of no help."""
    chance = random.Random(seed)
    own = [
        {"text": write(chance), "author": f"bot{i}", "at": start + _SECONDS * i / POSTS, "nth": i} for i in range(POSTS)
    ]
    mixed = sorted([*rows, *own], key=lambda row: row["at"])
    contexts = tracker_at("").observe([Subject(post_at(*each)) for each in enumerate(mixed)], [False] * len(mixed))
    waved = [
        (row, c.message["wave"]["id"]) for row, c in zip(mixed, contexts, strict=True) if c and "wave" in c.message
    ]
    sizes = Counter(id for row, id in waved if row.get("nth", 0) >= 10)
    largest = dict(sizes.most_common(FEW))
    members = [row for row, id in waved if id in largest]
    strangers = sum("nth" not in row for row in members) / max(len(members), 1)
    return Found(sum(largest.values()) / (POSTS - 10), len(sizes), strangers)


def in_context(
    policy: Policy, posts: Sequence[Post], scores: Sequence[Classification], url: str = ""
) -> Iterator[Verdict]:
    counting = Counting(tracker_at(url))
    for at in range(0, len(posts), BATCH):
        yield from counting.decide(policy, posts[at : at + BATCH], scores[at : at + BATCH])


def alone(policy: Policy, posts: Sequence[Post], scores: Sequence[Classification]) -> Iterator[Verdict]:
    return map(policy.decide, scores, posts)
