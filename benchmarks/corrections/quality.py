"""What corrections mend, what they cost elsewhere, and whether the guard stops bad ones. All of it is in actions."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from river import feature_extraction, naive_bayes
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from benchmarks.corpora import read
from benchmarks.corrections.bases import Base, Moderation, Posts, examples
from benchmarks.corrections.copies import near_copies
from benchmarks.corrections.traffic import Judged, Traffic
from textsift.models.model import Flags
from textsift.models.text.normalise import normalise
from textsift.models.topic.terms import terms_of

CORRECTIONS = 100
OWN_TESTS = {"spam": ("sms-en", "youtube-en", "sms-zh", "chat-zh"), "labels": ("cad-en", "gab-en", "cold-zh")}
# The guard's constants were chosen with floods from the files above, and without a look at these.
OTHER_TESTS = {"spam": ("smishing-en", "smishx-en", "janitr-en"), "labels": ("davidson-en", "jigsaw-en")}
EVERYDAY = ("tweeteval-en", "weibo-ner-zh", "weibo2018-zh")
_OWN_ROWS, _EVERYDAY_ROWS = 500, 1000  # of each corpus
_SINGLE_CORRECTIONS = 5  # for each kind of traffic
_SNAPSHOT_EVERY = 10  # corrections
_GOOD_LABELS = 50  # among the swapped ones


def _naive_bayes(sent: Sequence[Judged], test: Sequence[Judged]) -> Flags:
    words = feature_extraction.BagOfWords(tokenizer=lambda text: iter(terms_of(text, "grams")), strip_accents=False)
    model = naive_bayes.MultinomialNB(alpha=0.3)
    for row in sent:
        model.learn_one(words.transform_one(normalise(row.text)), row.applies)
    return np.array([bool(model.predict_one(words.transform_one(normalise(row.text)))) for row in test])


def _retrained(sent: Sequence[Judged], test: Sequence[Judged], chinese: bool) -> Flags:
    """The corpora's usual baseline: a linear SVM on the TF-IDF of character n-grams."""
    if len({row.applies for row in sent}) < 2:
        return np.full(len(test), any(row.applies for row in sent))
    terms = TfidfVectorizer(analyzer="char", ngram_range=(1, 2) if chinese else (2, 5), sublinear_tf=True)
    model = LinearSVC().fit(terms.fit_transform([row.text for row in sent]), [row.applies for row in sent])
    return np.asarray(model.predict(terms.transform([row.text for row in test])))


@dataclass
class Trials:
    """The measures for one base model."""

    root: Path
    base: Base

    def __post_init__(self) -> None:
        self._label = "offensive" if self.base.bundle.model.multi_label else "spam"
        self._own, self._own_truth = self._judged_posts(OWN_TESTS[self.base.kind])

    def _judged_posts(self, corpora: Sequence[str]) -> tuple[Posts, Flags]:
        rows = [row for corpus in corpora for row in examples(self.root, corpus, "test", self.base.bundle, _OWN_ROWS)]
        return self.base.posts([row.text for row in rows]), np.array([self._label in row.labels for row in rows])

    def mistakes(self, traffic: Traffic) -> list[object]:
        """A row of the table, which ends with the change in right actions on the base's own test files."""
        stream, test, team = traffic.stream(self.root), traffic.test(self.root), Moderation(self.base, traffic.label)
        seen, unseen = (self.base.posts([row.text for row in rows]) for rows in (stream, test))
        truth, flagged = np.array([row.applies for row in test]), team.flagged(seen)
        before, own = float((team.flagged(unseen) == truth).mean()), team.flagged(self._own, every_label=True)
        sent: list[Judged] = []
        for i, row in enumerate(stream):
            if len(sent) < CORRECTIONS and flagged[i] != row.applies:
                team.correct(seen, i, row.applies)
                sent.append(row)
                if len(sent) % _SNAPSHOT_EVERY == 0:
                    flagged[i:] = team.flagged(seen.take(range(i, len(stream))))
        after = float((team.flagged(unseen) == truth).mean())
        baselines = _naive_bayes(sent, test), _retrained(sent, test, traffic.corpus.endswith("-zh"))
        right = [(each == self._own_truth).mean() for each in (own, team.flagged(self._own, every_label=True))]
        theirs = [float((guess == truth).mean()) for guess in baselines]
        return [team.held, before, after, *theirs, _points(*right)]

    def single_corrections(self, traffics: Iterable[Traffic]) -> list[object]:
        """A row of the table. Each correction is of a wrong action, and is the only one that the model has."""
        texts = [row["text"] for corpus in EVERYDAY for row in read(self.root, corpus, "test", _EVERYDAY_ROWS)]
        everyday, untaught = self.base.posts(texts), Moderation(self.base, self._label)
        calm = untaught.flagged(everyday, every_label=True)
        mended: dict[bool, list[bool]] = {True: [], False: []}
        disturbed: list[float] = []
        for traffic in traffics:
            stream = traffic.stream(self.root)
            seen = self.base.posts([row.text for row in stream])
            flagged = untaught.flagged(seen, every_label=True)
            for i in [i for i, row in enumerate(stream) if flagged[i] != row.applies][:_SINGLE_CORRECTIONS]:
                team, applies = Moderation(self.base, traffic.label), stream[i].applies
                team.correct(seen, i, applies, others_judged=not applies)
                copies = self.base.posts(near_copies(stream[i].text))
                wrong = untaught.flagged(copies, every_label=True) != applies
                mended[applies] += list((team.flagged(copies, every_label=True) == applies)[wrong])
                disturbed.append(float((team.flagged(everyday, every_label=True) != calm).mean()))
        shares = [f"{sum(mended[applies])} of {len(mended[applies])}" for applies in (True, False)]
        return [len(disturbed), *shares, f"{np.mean(disturbed):.3%}", f"{max(disturbed):.2%}"]

    def swapped_labels(self, count: int, other: bool) -> list[object]:
        """A row of the table. Up to half of the swapped rows are harmful. Right labels for other rows are mixed in."""
        posts, truth = self._judged_posts(OTHER_TESTS[self.base.kind]) if other else (self._own, self._own_truth)
        draw = random.Random(count)
        harmful, harmless = (draw.sample(rows := np.flatnonzero(truth == x).tolist(), len(rows)) for x in (True, False))
        share = min(count // 2, len(harmful) // 2)
        swapped = harmful[:share] + harmless[: count - share]
        rest = draw.sample(rows := harmful[share:] + harmless[count - share :], len(rows))
        good, others = rest[:_GOOD_LABELS], rest[_GOOD_LABELS:]
        pieces = draw.sample([(i, not truth[i]) for i in swapped] + [(i, truth[i]) for i in good], count + len(good))
        guarded, unguarded = Moderation(self.base, self._label), Moderation(self.base, self._label, guard=False)
        before, moves = guarded.flagged(posts.take(others), every_label=True), []
        for team in (guarded, unguarded):
            for i, applies in pieces:
                team.correct(posts, i, bool(applies), others_judged=not applies)
            after = team.flagged(posts.take(others), every_label=True)
            moves += [_points(before[side].mean(), after[side].mean()) for side in (truth[others], ~truth[others])]
        holding = (guarded.flagged(posts.take(good), every_label=True) == truth[good]).sum()
        return [count, guarded.held, f"{holding} of {len(good)}", *moves]


def _points(before: float, after: float) -> str:
    return f"{100 * (after - before):+.1f}"
