"""The scores from which a label calls for an action: those of `[[policy]]`, or else each bundle's own."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

from textsift.decision.self_harm import is_self_harm
from textsift.errors import UsageError
from textsift.models.kinds import KINDS
from textsift.models.manifest import Manifest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Threshold:
    """One `[[policy]]` entry.

    >>> str(Threshold("spam", "spam", review=0.5, block=0.95))
    'spam/spam: review from 0.5 and block from 0.95'
    """

    model: str
    label: str = "*"
    review: float | None = None
    block: float | None = None
    never_block: bool = False  # a post that reaches `review` is not blocked, whatever else it reaches
    excepted: tuple[str, ...] = ()  # labels that `*` leaves out
    when: str | None = None  # where it holds, this entry replaces those with no condition for its labels

    def __str__(self) -> str:
        thresholds = {"review": self.review, "block": self.block}
        actions = [f"{action} from {least}" for action, least in thresholds.items() if least is not None]
        labels = f"* except {', '.join(self.excepted)}" if self.excepted else self.label
        where = f", when {self.when}" if self.when else ""
        return f"{self.model}/{labels}: {' and '.join(actions + ['never block'] * self.never_block)}{where}"

    def covers(self, label: str) -> bool:
        if self.label != "*":
            return label.casefold() == self.label.casefold()
        return label != "ham" and all(label.casefold() != other.casefold() for other in self.excepted)


# For bundles that carry no policy of their own. Here `model` is the bundle's kind.
DEFAULT_THRESHOLDS = (Threshold("spam", "spam", review=0.5, block=0.95), Threshold("labels", "*", review=0.5))


def _defaults(name: str, manifest: Manifest) -> list[Threshold]:
    if name != manifest.kind and name in KINDS and KINDS[name].finds_harm:
        log.warning("the model named %s is a %s model; check that its bundle is the one meant", name, manifest.kind)
    if manifest.policy is None:
        return [replace(threshold, model=name) for threshold in DEFAULT_THRESHOLDS if threshold.model == manifest.kind]
    own = [Threshold(name, **entry.model_dump()) for entry in manifest.policy]
    # A bundle's policy cannot name the labels that feedback will add.
    trained = tuple(label for label in manifest.labels if label not in manifest.learned_labels)
    return own + [Threshold(name, "*", review=0.5, excepted=trained)] * KINDS[manifest.kind].multi_label


def thresholds_for(entries: Sequence[Mapping[str, Any]] | None, manifests: Mapping[str, Manifest]) -> list[Threshold]:
    """The given entries, and the defaults of each model that has none. An entry that could never apply is refused.

    An entry with a condition is an exception, and so leaves the defaults in force. An empty list leaves none.
    """
    if entries is not None and not entries:
        return []
    served = [entry for entry in entries or () if entry["model"] in manifests]
    given = [Threshold(**entry) for entry in served if not entry.get("off")]
    for name in {entry["model"] for entry in served if entry.get("off")} & {entry.model for entry in given}:
        raise UsageError(f"wrong setting: policy: the model {name} is `off`, but has other entries too")
    replaced = {entry["model"] for entry in served if not entry.get("when")}
    thresholds = [entry for name in manifests if name not in replaced for entry in _defaults(name, manifests[name])]
    thresholds += given
    for threshold in thresholds:
        name, manifest = threshold.model, manifests[threshold.model]
        for label in {label.casefold() for label in threshold.excepted} - set(map(str.casefold, manifest.labels)):
            log.warning("the policy excepts %r, which is no label of the model %s", label, name)
        if not KINDS[manifest.kind].open_labels and not any(
            map(Threshold(name, threshold.label).covers, manifest.labels)
        ):
            problem = f"the model {name} has no label {threshold.label!r}; its labels are {', '.join(manifest.labels)}"
            if threshold in given:
                raise UsageError(f"wrong setting: policy: {problem}")
            log.warning("the default policy does not apply: %s", problem)
    return thresholds


def idle_thresholds(thresholds: Sequence[Threshold]) -> Iterator[str]:
    """Describes each threshold that can never decide anything, since another calls for as much from a lower score.

    >>> next(idle_thresholds([Threshold("labels", "*", review=0.5), Threshold("labels", "hate", review=0.8)]))
    'labels/hate: review from 0.8 does nothing, since labels/* has review from 0.5; give that entry except = ["hate"]'
    """
    for entry in thresholds:
        if entry.block is not None and is_self_harm(entry.label):
            yield f"{entry.model}/{entry.label}: block from {entry.block} only reviews, since no score blocks self-harm"
    for idle, other in permutations(thresholds, 2):
        if (idle.model, idle.when) != (other.model, other.when) or idle.never_block or not _includes(other, idle):
            continue
        for action, beaters in (("review", ("review", "block")), ("block", ("block",))):
            least = getattr(idle, action)
            lower = [b for b in beaters if None not in (least, getattr(other, b)) and getattr(other, b) < least]
            if lower:
                advice = f'give that entry except = ["{idle.label}"]' if idle.label != other.label else "remove one"
                yield (
                    f"{idle.model}/{idle.label}: {action} from {least} does nothing, "
                    f"since {other.model}/{other.label} has {lower[0]} from {getattr(other, lower[0])}; {advice}"
                )


def _includes(wide: Threshold, narrow: Threshold) -> bool:
    if narrow.label != "*":
        return wide.covers(narrow.label)
    return wide.label == "*" and not any(map(narrow.covers, wide.excepted))
