"""Two deployments on one file: their measures, the actions that would change, and where they differ most."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from textsift.data.examples import Example, by_frequency
from textsift.decision.policy import ACTIONS, BLOCK, REVIEW
from textsift.decision.thresholds import Threshold
from textsift.evaluation.bootstrap import Measures, flag_measures, label_measures, paired
from textsift.evaluation.deployment import Deployment
from textsift.evaluation.sample import Actions, Flags, Sample, Scored, Scores
from textsift.models.kinds import KINDS
from textsift.models.manifest import Manifest

_LOSSES = ("hamming_loss", "mean_absolute_error", "calibration_error")  # of which less is better
_FEWEST_DIFFERENT = 10  # rows; on fewer, a bootstrap's interval is too narrow
_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Side:
    """What one deployment made of the sample.

    a, b = sides([Deployment.named("starter:spam"), Deployment.named("bundles/spam-2")], sample)
    """

    manifests: Mapping[str, Manifest]
    thresholds: Sequence[Threshold]
    scored: Scored

    def predictions(self, model: str, labels: Sequence[str]) -> tuple[Scores, Flags]:
        """[posts, labels] the scores, with 0 for a label that the model lacks, and whether each label was given."""
        each = self.scored.classifications
        scores = [[c.scores[model].get(label, 0.0) for label in labels] for c in each]
        return np.array(scores), np.array([[label in c.results[model]["labels"] for label in labels] for c in each])

    def version(self, model: str) -> str:
        return self.scored.classifications[0].results[model]["model"]


def sides(
    deployments: Sequence[Deployment], sample: Sample, device: str | None = None, encoder: str | None = None
) -> list[Side]:
    """Where two differ only in their policy, the models read the posts once."""
    found: list[Side] = []
    for deployment in deployments:
        classifier = deployment.classifier(device, encoder)
        if found and (deployment.manifests, deployment.settings.worker) == (
            deployments[0].manifests,
            deployments[0].settings.worker,
        ):
            scored = Scored(sample, found[0].scored.classifications, classifier.policy)
        else:
            scored = Scored.by(classifier, sample)
        found.append(Side(deployment.manifests, classifier.policy.thresholds, scored))
        del classifier  # so that only one side's models are in memory
    return found


def compare(a: Side, b: Side, shown: int) -> dict[str, Any]:
    """What `compare --json` prints. docs/thresholds.md describes its keys."""
    examples, rows = a.scored.sample.examples, len(a.scored)
    actions = a.scored.actions(a.thresholds), b.scored.actions(b.thresholds)
    pairs = _pairs(a, b)
    changed = int((actions[0] != actions[1]).sum())
    moves = np.bincount(3 * actions[0] + actions[1], minlength=9).reshape(3, 3).tolist()
    measures = _judged(_shares(actions[0]), _shares(actions[1]), rows, enough=lambda _: False)
    if examples and (harmful := _harmful(examples, a, b)).any():
        for name, least in (("flagged", REVIEW), ("block", BLOCK)):
            measures |= _of_flags(name, actions[0] >= least, actions[1] >= least, harmful)
    return {
        "rows": rows,
        "labelled": examples is not None,
        "actions": {
            "changed": changed,
            "from_a_to_b": {old: dict(zip(ACTIONS, moves[i], strict=True)) for i, old in enumerate(ACTIONS)},
            "measures": measures,
        },
        "models": {name: _of_model(a, b, name, other) for name, other in pairs.items()},
        "only_in_a": [name for name in a.manifests if name not in pairs],
        "only_in_b": [name for name in b.manifests if name not in pairs.values()],
        "differences": _differences(a, b, pairs, actions, shown),
    }


def _pairs(a: Side, b: Side) -> dict[str, str]:
    """For each of A's models, B's that stands in its place: the one of that name, or the only one."""
    if len(a.manifests) == len(b.manifests) == 1:
        return dict(zip(a.manifests, b.manifests, strict=True))
    return {name: name for name in a.manifests if name in b.manifests}


def _shares(actions: Actions) -> Measures:
    flags = {f"{ACTIONS[action]}_share": actions == action for action in (REVIEW, BLOCK)}
    return lambda counts: {name: float(counts @ flagged / counts.sum()) for name, flagged in flags.items()}


def _harmful(examples: Sequence[Example], *both: Side) -> Flags:
    """The rows with a label for which either side has a threshold."""
    acted_on = {
        label
        for side in both
        for entry in side.thresholds
        for label in filter(entry.covers, side.manifests[entry.model].labels)
    }
    return np.array([not acted_on.isdisjoint(example.labels) for example in examples])


def _of_flags(name: str, a: Flags, b: Flags, harmful: Flags) -> dict[str, dict[str, Any]]:
    if not (a | b).any():
        return {}
    enough = bool((a != b).sum() >= _FEWEST_DIFFERENT)
    return _judged(flag_measures(name, a, harmful), flag_measures(name, b, harmful), len(a), lambda _: enough)


def _judged(a: Measures, b: Measures, rows: int, enough: Callable[[str], bool]) -> dict[str, dict[str, Any]]:
    """Each measure of both, and the side that is clearly `better`, if `enough` rows bear on that measure."""
    found = {}
    for name, difference in paired(a, b, rows).items():
        clear = difference.is_clear and enough(name)
        better = "b" if (difference.b > difference.a) != (name in _LOSSES) else "a"
        found[name] = asdict(difference) | {"better": better if clear else None}
    return found


def _labels(a: Manifest, b: Manifest) -> list[str]:
    return list(dict.fromkeys([*a.labels, *b.labels]))


def _of_model(a: Side, b: Side, name: str, other: str) -> dict[str, Any]:
    labels, examples = _labels(a.manifests[name], b.manifests[other]), a.scored.sample.examples
    (_, of_a), (_, of_b) = a.predictions(name, labels), b.predictions(other, labels)
    different = int((of_a != of_b).any(1).sum())
    found: dict[str, Any] = {
        "a": a.version(name),
        "b": b.version(other),
        "changed": different,
        "too_few": 0 < different < _FEWEST_DIFFERENT,
        "given": {label: {"a": int(of_a[:, i].sum()), "b": int(of_b[:, i].sum())} for i, label in enumerate(labels)},
        "measures": {},
    }
    if examples and not set(labels).isdisjoint(by_frequency(examples)):
        both = ((a, name), (b, other))
        many = any(KINDS[side.manifests[model].kind].multi_label for side, model in both)
        known = [(side, model, side.manifests[model].labels) for side, model in both]
        first, second = (
            label_measures(own, many, examples, *side.predictions(model, own)) for side, model, own in known
        )
        rests_on = {f"f1/{label}": count for label, count in zip(labels, (of_a != of_b).sum(0), strict=True)}
        rests_on |= dict.fromkeys(["mean_absolute_error", "calibration_error"], len(examples))
        found["measures"] = _judged(
            first, second, len(examples), lambda measure: rests_on.get(measure, different) >= _FEWEST_DIFFERENT
        )
    return found


def _differences(
    a: Side, b: Side, pairs: Mapping[str, str], actions: tuple[Actions, Actions], shown: int
) -> list[dict[str, Any]]:
    """The posts whose action moves furthest, and among those the ones with the widest gap in a score."""
    columns: list[tuple[str, str]] = []
    scores: list[list[Scores]] = [[], []]
    for name, other in pairs.items():
        labels = [label for label in _labels(a.manifests[name], b.manifests[other]) if label != "ham"]
        columns += [(name, label) for label in labels]
        scores[0].append(a.predictions(name, labels)[0])
        scores[1].append(b.predictions(other, labels)[0])
    of_a, of_b = (np.hstack([np.zeros((len(a.scored), 0)), *parts]) for parts in scores)
    gaps, steps = np.abs(of_a - of_b), np.abs(actions[0] - actions[1])
    widest = gaps.max(1, initial=0)
    order = [row for row in np.lexsort((-widest, -steps)).tolist() if steps[row] or widest[row]]
    sample, found = a.scored.sample, []
    for row in order[:shown]:
        post = sample.posts[row]
        entry: dict[str, Any] = {"id": post.id, "text": post.text[:_LONGEST_TEXT]}
        entry |= {"expected": list(sample.examples[row].labels)} if sample.examples else {}
        for key, side in (("a", a), ("b", b)):
            verdict = side.scored.verdict(row, side.thresholds)
            entry[key] = {"action": verdict.action, "because": verdict.because}
        if widest[row]:
            column = int(gaps[row].argmax())
            model, label = columns[column]
            entry["gap"] = {
                "model": model,
                "label": label,
                "a": float(of_a[row, column]),
                "b": float(of_b[row, column]),
            }
        found.append(entry)
    return found
