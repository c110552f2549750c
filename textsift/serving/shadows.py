"""A model on trial: it runs on a share of the posts, and is compared with the served model."""

import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textsift.config.settings import Settings
from textsift.decision.policy import Policy
from textsift.decision.thresholds import thresholds_for
from textsift.errors import UsageError, described
from textsift.messages.posts import Post
from textsift.messages.verdicts import Verdict
from textsift.models.bundle import Bundle
from textsift.models.engine import Engine, Request
from textsift.models.manifest import Manifest
from textsift.models.results import Classification
from textsift.serving.inference import InferenceQueue

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    outcome: str  # the labels `agree` or `disagree`, or the shadow `failed`
    disagreement: dict[str, Any] | None = None  # the message for its output, if the labels or the actions differ


class Shadow:
    """Runs `bundle` beside the served model called `name`. Its actions are those that promoting it would give.

    shadow = Shadow("spam", loader.open("bundles/new"), settings, manifests, policy)
    comparisons = shadow.compare(queue, [(post, classification, verdict)])
    """

    def __init__(
        self, name: str, bundle: Bundle, settings: Settings, manifests: Mapping[str, Manifest], served: Policy
    ) -> None:
        self.engine = Engine({name: bundle})
        self._name, self._settings, self._draw = name, settings.shadow[name], random.Random()
        self.output = self._settings.output
        try:
            thresholds = thresholds_for(settings.thresholds, {**manifests, name: bundle.manifest})
            self._policy = Policy(thresholds, served.rules)
        except UsageError as error:
            log.warning("the shadow of %s could not be promoted: %s", name, error)
            self._policy = served

    def compare(
        self, queue: InferenceQueue, served: Sequence[tuple[Post, Classification, Verdict]]
    ) -> dict[int, Comparison]:
        """For its share of the posts, by their place in `served`. Never raises for the shadow's fault."""
        name, share = self._name, self._settings.share
        drawn = [i for i, (_, ours, _) in enumerate(served) if name in ours.results and self._draw.random() < share]
        try:
            requests = [Request(served[i][0].text, [name], links=served[i][0].links) for i in drawn]
            theirs = queue.classify("shadow", self.engine, requests).result()
        except Exception as error:
            log.warning("the shadow of %s failed: %s", name, described(error))
            return dict.fromkeys(drawn, Comparison("failed"))
        return {
            i: self._compared(*served[i], other) if isinstance(other, Classification) else Comparison("failed")
            for i, other in zip(drawn, theirs, strict=True)
        }

    def _compared(self, post: Post, ours: Classification, verdict: Verdict, theirs: Classification) -> Comparison:
        name = self._name
        outcome = "agree" if set(ours.results[name]["labels"]) == set(theirs.results[name]["labels"]) else "disagree"
        if not self.output:
            return Comparison(outcome)
        likeness = {other: moved for other, moved in ours.likeness.items() if other != name} | theirs.likeness
        promoted = Classification(ours.truncated, ours.results | theirs.results, ours.scores | theirs.scores, likeness)
        sides = {"served": verdict, "shadow": self._policy.decide(promoted, post)}
        if outcome == "agree" and sides["shadow"].action == verdict.action:
            return Comparison(outcome)
        message: dict[str, Any] = {"id": post.id, "model": name}
        for side, decided in sides.items():
            message[side] = {"action": decided.action, "because": decided.because, "result": decided.results[name]}
        return Comparison(outcome, message | ({"text": post.text} if self._settings.copy_text else {}))
