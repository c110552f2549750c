"""`train --start-from` on a few hundred rows, beside training from nothing, a TF-IDF SVM and SetFit."""

import argparse
import json
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from benchmarks.accuracy.bench import PAGE, Bench, classes_of, tf_idf
from benchmarks.accuracy.setfit_baseline import setfit_scores
from benchmarks.tables import publish, show
from starters import heads
from starters.sources import SPAM_CORPORA, TOPIC_CORPORA, Split, posts
from textsift.data.examples import Example, by_frequency, truth_of
from textsift.models.bundle import Bundle, BundleLoader
from textsift.models.device import choose_device
from textsift.models.kinds import KINDS
from textsift.models.model import Flags
from textsift.models.text.pieces import is_short
from textsift.train.evaluation import predict
from textsift.train.featurizer import Featurizer
from textsift.train.training import Trained, TrainingConfig, train

CORPORA = {
    "sms-zh": "spam",
    "camouflage-zh": "spam",
    "reuters-10-en": "topic",
    "newsgroups-10-en": "topic",
    "events-zh": "labels",
}
SIZES = (100, 300, 1000)
CHARACTERS = 280  # of each text, so that an article is as short as a post
TEST_ROWS = 500
OWN_ROWS = 900  # of a starter's own test files, in equal parts
# The test files of each starter's card, less the mail, which is long, and the one that has no ham.
OWN_CORPORA = {
    "spam": [*(c for c in SPAM_CORPORA if c not in ("email-zh", "fbs-sms-zh")), "written-en", "written-zh"],
    "labels": ["jigsaw-en", "dynahate-en", "cad-en", "openai-en", "cold-zh", "psysuicide-zh"],
    "topic": list(TOPIC_CORPORA),
}


def sample(bench: Bench, corpus: str, split: str) -> list[Example]:
    """In a fixed random order, so that each size holds the smaller ones."""
    rows = [replace(example, text=example.text[:CHARACTERS]) for example in bench.examples(corpus, split)]
    random.Random(0).shuffle(rows)
    return rows


def own_sample(root: Path, kind: str, split: Split = "test") -> list[Example]:
    """Posts of the kinds that a starter was trained on, and short enough to be read in one piece."""
    corpora = OWN_CORPORA[kind]
    found = (heads.examples(kind, posts(root, corpus, split)) for corpus in corpora)
    short = ([row for row in rows if is_short(row.text)] for rows in found)
    return [row for rows in short for row in rows[: OWN_ROWS // len(corpora)]]


def f1(kind: str, test: Sequence[Example], labels: Sequence[str], chosen: Flags, own: bool = False) -> float:
    """Over the test rows' labels: spam F1, macro-F1 of topics, or instance-F1, and with `own` micro-F1, of labels."""
    names = ["spam"] if kind == "spam" else by_frequency(test)
    truth, judged = truth_of(test, names)
    given = np.column_stack([chosen[:, labels.index(n)] if n in labels else np.zeros(len(test), bool) for n in names])
    if len(names) == 1:
        return float(f1_score(truth[:, 0], given[:, 0]))
    average = "macro" if not KINDS[kind].multi_label else "micro" if own else "samples"
    return float(f1_score(truth, given & judged, average=average, zero_division=0))


def f1_of(bench: Bench, result: Trained | Bundle, test: Sequence[Example], own: bool = False) -> float:
    chosen = predict(result.model, Featurizer(result.encoder, bench.cache), test).chosen
    return f1(result.model.kind, test, result.model.labels, chosen, own)


@dataclass(frozen=True)
class Task:
    """Some training rows of a corpus. Each method returns its F1 on the test rows."""

    bench: Bench
    corpus: str
    training: Sequence[Example]
    test: Sequence[Example]

    @property
    def kind(self) -> str:
        return CORPORA[self.corpus]

    def trained(self, parent: str | None) -> Trained:
        config = TrainingConfig(self.kind, cache=self.bench.cache)
        return train(replace(config, start_from=parent) if parent else config, self.training, self.bench.loader)

    def from_nothing(self) -> float:
        return f1_of(self.bench, self.trained(None), self.test)

    def svm(self) -> float:
        known, unseen = tf_idf(self.corpus, self.training, self.test, words=True)
        names = sorted(by_frequency(self.training))
        if KINDS[self.kind].multi_label:
            svm = OneVsRestClassifier(LinearSVC(random_state=0)).fit(known, truth_of(self.training, names)[0])
            margins = svm.decision_function(unseen)
            return f1(self.kind, self.test, names, (margins > 0) | (margins == margins.max(1, keepdims=True)))
        given = LinearSVC(random_state=0).fit(known, classes_of(self.training)).predict(unseen)
        return f1(self.kind, self.test, names, given[:, None] == np.array(names))

    def setfit(self, steps: int) -> float:
        names = sorted(by_frequency(self.training))
        scores = setfit_scores(self.training, self.test, names, KINDS[self.kind].multi_label, steps)
        return f1(self.kind, self.test, names, (scores > 0.5) | (scores == scores.max(1, keepdims=True)))


class Scores:
    """The scores so far. A run is long, so with a cache it goes on where it stopped.

    scores = Scores(Path("cache"))
    scores.find("events-zh-100-svm", task.svm)
    """

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / "start-from.json" if folder else None
        self.known: dict[str, float] = json.loads(self._path.read_text()) if self._path and self._path.exists() else {}

    def find(self, name: str, score: Callable[[], float]) -> None:
        if name not in self.known:
            self.known[name] = score()
            print(f"{name}: {self.known[name]:.3f}", flush=True)
            if self._path:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_text(json.dumps(self.known, indent=1))


def score_child(task: Task, name: str, own: Sequence[Example], scores: Scores) -> None:
    starter = f"starter:{task.kind}"
    child = cache(partial(task.trained, starter))
    scores.find(starter, lambda: f1_of(task.bench, task.bench.loader.open(starter), own, own=True))
    scores.find(f"{name}-starter", lambda: f1_of(task.bench, child(), task.test))
    scores.find(f"{name}-kept", lambda: f1_of(task.bench, child(), own, own=True))


def publish_scores(scores: Mapping[str, float], setfit_steps: int) -> None:
    """A cell has a score for each size, and a dash for one that has not been measured."""

    def by_size(corpus: str, method: str) -> str:
        found = [scores.get(f"{corpus}-{size}-{method}") for size in SIZES]
        return ", ".join("-" if score is None else f"{score:.3f}" for score in found)

    def row(corpus: str, kind: str) -> list[str]:
        own = f"{scores[f'starter:{kind}']:.3f}, then {by_size(corpus, 'kept')}"
        return [corpus, *(by_size(corpus, method) for method in ("starter", "nothing", "svm")), own]

    sizes = ", ".join(f"{size:,}" for size in SIZES)
    headings = [f"{sizes} rows", "from the starter", "from nothing", "SVM", "the starter's own F1"]
    publish(PAGE, "start-from", headings, (row(*each) for each in CORPORA.items()))
    show("SetFit", ["corpus", f"{sizes} rows"], ((c, by_size(c, f"setfit-{setfit_steps}")) for c in CORPORA))


def start_from(bench: Bench, setfit_steps: int) -> None:
    """The slow baselines come last, and the tables are rewritten after each of their scores."""
    scores, tasks = Scores(bench.cache), {}
    own = cache(partial(own_sample, bench.root))
    for corpus, kind in CORPORA.items():
        training, test = sample(bench, corpus, "train"), sample(bench, corpus, "test")[:TEST_ROWS]
        for size in SIZES:
            name = f"{corpus}-{size}"
            task = tasks[name] = Task(bench, corpus, training[:size], test)
            scores.find(f"{name}-svm", task.svm)
            score_child(task, name, own(kind), scores)
    slow = {f"{name}-nothing": task.from_nothing for name, task in tasks.items()}
    if setfit_steps:
        fewest = [f"{corpus}-{SIZES[0]}" for corpus in CORPORA]
        slow |= {f"{name}-setfit-{setfit_steps}": partial(tasks[name].setfit, setfit_steps) for name in fewest}
    for name, score in slow.items():
        scores.find(name, score)
        publish_scores(scores.known, setfit_steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=f"{__doc__} Rewrites its tables in docs/accuracy.md.")
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the encoder's output here, and the scores in start-from.json")
    parser.add_argument("--setfit-steps", type=int, default=25, help="batches of 16 pairs; 0 leaves SetFit out")
    arguments = parser.parse_args()
    start_from(Bench(arguments.corpora, BundleLoader(choose_device()), arguments.cache, False), arguments.setfit_steps)
