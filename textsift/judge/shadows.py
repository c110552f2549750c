"""Judges a share of the posts again with a model on trial, and compares the two."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from textsift.errors import described
from textsift.judge.counting import Counted
from textsift.judge.decide import Judged
from textsift.judge.step import Answers, Judge, queued
from textsift.messages.dead_letters import Rejected
from textsift.models.results import Classification
from textsift.serving.inference import InferenceQueue
from textsift.serving.shadows import Shadow

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    outcome: str  # the labels `agree` or `disagree`, or the shadow `failed`
    disagreement: dict[str, Any] | None = None  # the message for its output, if the labels or the actions differ


def compare(shadow: Shadow, queue: InferenceQueue, served: Sequence[Judged]) -> dict[int, Comparison]:
    """For the shadow's share of the posts, by their place in `served`. Never raises for the shadow's fault."""
    name, share = shadow.name, shadow.settings.share
    drawn = {i: ours for i, ours in enumerate(served) if name in ours.verdict.results and random.random() < share}
    judge = Judge(queued(shadow.engine, queue, "shadow"), shadow.policy)
    try:
        answers = judge.classify([replace(ours.post, models=[name], explain=False) for ours in drawn.values()]).result()
    except Exception as error:
        log.warning("the shadow of %s failed: %s", name, described(error))
        return dict.fromkeys(drawn, Comparison("failed"))
    promoted: Answers = [
        answer if isinstance(answer, Rejected) else _promoted(ours.classification, name, answer)
        for ours, answer in zip(drawn.values(), answers, strict=True)
    ]
    pairs = zip(drawn.values(), answers, strict=True)
    known = Counted([ours.verdict for ours, answer in pairs if not isinstance(answer, Rejected)])
    theirs = replace(judge, context=known).decide([ours.post for ours in drawn.values()], promoted)
    return {i: _compared(shadow, drawn[i], other) for i, other in zip(drawn, theirs, strict=True)}


def _promoted(ours: Classification, name: str, theirs: Classification) -> Classification:
    """What the models would have said with the shadow in the served model's place."""
    likeness = {other: moved for other, moved in ours.likeness.items() if other != name} | theirs.likeness
    return replace(ours, results=ours.results | theirs.results, scores=ours.scores | theirs.scores, likeness=likeness)


def _compared(shadow: Shadow, ours: Judged, theirs: Judged | Rejected) -> Comparison:
    if isinstance(theirs, Rejected):
        return Comparison("failed")
    name, sides = shadow.name, {"served": ours.verdict, "shadow": theirs.verdict}
    same = set(ours.verdict.results[name]["labels"]) == set(theirs.verdict.results[name]["labels"])
    outcome = "agree" if same else "disagree"
    if not shadow.settings.output or (same and ours.verdict.action == theirs.verdict.action):
        return Comparison(outcome)
    message: dict[str, Any] = {"id": ours.post.id, "model": name}
    for side, verdict in sides.items():
        message[side] = {"action": verdict.action, "because": verdict.because, "result": verdict.results[name]}
    return Comparison(outcome, message | ({"text": ours.post.text} if shadow.settings.copy_text else {}))
