"""A file of posts, with or without labels, and what the models say of each."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from textsift.api import Classifier
from textsift.data.examples import Example, by_frequency
from textsift.data.files import BadRow, Row, stream_rows
from textsift.data.labelling import examples_of, has_labels
from textsift.data.layout import Layout
from textsift.data.readers.text import name_of
from textsift.decision.policy import ACTIONS, Policy
from textsift.decision.rules.rule import Rule
from textsift.decision.thresholds import Threshold
from textsift.errors import UsageError
from textsift.judge.decide import Judged, decide
from textsift.messages.posts import Post, post_of
from textsift.messages.verdicts import Verdict
from textsift.models.kinds import KINDS
from textsift.models.manifest import Manifest
from textsift.models.results import Classification
from textsift.terminal import printable
from textsift.train.progress import track

log = logging.getLogger(__name__)

Actions = NDArray[np.int_]  # for each post, an index into `ACTIONS`
Scores = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """A file's posts and, if it is labelled, an example for each. A post's id is its row's, or else its number.

    sample = read_sample(Path("posts.jsonl"), Layout(), deployment.manifests.values())
    """

    posts: Sequence[Post]
    examples: Sequence[Example] | None = None
    skipped: Sequence[Post] = ()  # the further posts that `--skip-unlabelled` left without an example


def read_sample(
    path: Path, layout: Layout, manifests: Iterable[Manifest], markup: str = "none", labelled: bool | None = None
) -> Sample:
    """With `labelled` None, labels are read if the file has some that one of the models knows.

    The file is read once, so it may be a pipe, or `-` for standard input.
    """
    if labelled is None and (layout.label_column or layout.label_columns or layout.label_names):
        labelled = True
    source = None if str(path) == "-" else path
    name, read = name_of(source), list(stream_rows(source, layout, bool(labelled)))
    if bad := [row for row in read if isinstance(row, BadRow)]:
        if labelled:
            raise UsageError(str(bad[0]))
        log.warning("left out %d of %d rows; the first was %s", len(bad), len(read), printable(str(bad[0])))
    rows = [row for row in read if isinstance(row, Row)]
    if not rows:
        raise UsageError(f"{name} has no rows")
    posts = {id(row): _post(number, row, markup) for number, row in enumerate(read, 1) if isinstance(row, Row)}
    if labelled or (labelled is None and has_labels(rows, layout)):
        try:
            pairs = _examples(name, rows, layout, list(manifests))
        except UsageError as error:
            if labelled:
                raise
            log.warning("%s is taken as unlabelled: %s", name, printable(str(error)))
        else:
            own = [posts.pop(id(row)) for row, _ in pairs]
            return Sample(own, [example for _, example in pairs], list(posts.values()))
    return Sample(list(posts.values()))


def _post(number: int, row: Row, markup: str) -> Post:
    return post_of(number if row.id is None else row.id, row.parts, markup, (), row.record)


def _examples(
    name: str, rows: Sequence[Row], layout: Layout, manifests: Sequence[Manifest]
) -> list[tuple[Row, Example]]:
    known = list(dict.fromkeys(label for manifest in manifests for label in manifest.labels))
    pairs = examples_of(rows, layout, any(KINDS[manifest.kind].multi_label for manifest in manifests), known)
    if set(present := by_frequency([example for _, example in pairs])).isdisjoint(known):
        found = f"its labels are {', '.join(present[:10])}" if present else "no row has a label"
        raise UsageError(f"{name}: {found}, but those of the models are {', '.join(known[:30])}")
    file = Path(name).name
    if any(file in manifest.training.get("sources", ()) for manifest in manifests):
        log.warning("a bundle was trained on a file named %s; if it is this one, the measures are too hopeful", file)
    return pairs


class Scored:
    """A sample that the models have read. Any thresholds can then be tried on it, through the worker's own policy.

    >>> posts = [Post(1, "a", [], {}), Post(2, "b", [], {})]
    >>> scored = Scored(Sample(posts), [Classification(False, {}, {"m": {"x": score}}) for score in (0.2, 0.7)])
    >>> scored.actions([Threshold("m", "x", review=0.5)]).tolist()
    [0, 1]
    """

    def __init__(self, sample: Sample, classifications: Sequence[Classification], policy: Policy | None = None) -> None:
        """The rules of the `policy` always apply, and so do its entries that have a condition."""
        self.sample, self.classifications, self.rules = sample, classifications, policy.rules if policy else ()
        self._exceptions = [entry for entry in policy.thresholds if entry.when] if policy else []
        # Rules cost far more than thresholds, so they are tested again only on the posts that they matched.
        by_rules = decide(Policy([], self.rules), sample.posts, classifications)
        self._ruled = np.array([bool(judged.verdict.rules) for judged in by_rules], bool)

    @classmethod
    def by(cls, classifier: Classifier, sample: Sample) -> "Scored":
        found = classifier.classifications(track(sample.posts, "Classifying"))
        return cls(sample, list(found), classifier.policy)

    def __len__(self) -> int:
        return len(self.classifications)

    def actions(self, thresholds: Sequence[Threshold]) -> Actions:
        actions = np.zeros(len(self), int)
        for chosen, rules in (self._ruled, self.rules), (~self._ruled, ()):
            judged = self._decide(np.flatnonzero(chosen).tolist(), thresholds, rules)
            actions[chosen] = [ACTIONS.index(each.verdict.action) for each in judged]
        return actions

    def verdict(self, row: int, thresholds: Sequence[Threshold]) -> Verdict:
        return self._decide([row], thresholds, self.rules)[0].verdict

    def _decide(self, rows: Sequence[int], thresholds: Sequence[Threshold], rules: Sequence[Rule]) -> list[Judged]:
        policy = Policy([entry for entry in thresholds if not entry.when] + self._exceptions, rules)
        return decide(policy, [self.sample.posts[row] for row in rows], [self.classifications[row] for row in rows])

    def scores(self, entry: Threshold) -> Scores:
        """Each post's highest score among the labels that an entry covers."""
        labels = list(filter(entry.covers, self.classifications[0].scores[entry.model]))
        each = (classification.scores[entry.model] for classification in self.classifications)
        return np.array([max((scores[label] for label in labels), default=0.0) for scores in each])
