"""Measures online learning, into docs/learning.md.

python -m benchmarks.online CORPORA [--cache DIR] [--only PART...]
"""

import argparse
import random
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from river import feature_extraction, naive_bayes
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.bench import Bench, classes_of
from benchmarks.memory import resident_megabytes
from benchmarks.tables import DOCS, publish, show
from harness.classroom import Classroom
from textsift.config.settings import LearningSettings
from textsift.data.examples import Example
from textsift.messages.feedback import Feedback
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle, BundleLoader
from textsift.models.device import choose_device
from textsift.models.encoder.pretrained import DEFAULT_LAYERS, DEFAULT_NAME
from textsift.models.labelled.judgement import Judgement
from textsift.models.manifest import Manifest
from textsift.models.topic.model import TopicModel, TopicOptions
from textsift.models.topic.network import Network
from textsift.models.topic.online import TopicLearner
from textsift.models.topic.terms import terms_of
from textsift.train.dataset import Dataset
from textsift.train.evaluation import prepared
from textsift.train.featurizer import Featurizer
from textsift.train.recipes import topic as recipe
from textsift.train.training import TrainingConfig, train

PAGE = "learning.md"
STREAMS = {"tweets-en": ("train", "stream", "test"), "thucnews-titles-zh": ("train",)}


def reader_of(bench: Bench, layers: int = DEFAULT_LAYERS) -> Featurizer:
    return Featurizer(bench.loader.encoders.pretrained(DEFAULT_NAME, layers), bench.cache)


def features_of(bench: Bench, model: TopicModel, examples: Sequence[Example]) -> Floats:
    return recipe.features_of(model, reader_of(bench).read(prepared(examples), model.options, pooled=True))


def empty_model(bench: Bench, texts: Sequence[str]) -> tuple[TopicModel, Floats]:
    """One with no classes, units or terms, and the texts' features. The first 200 give the vectors their scale."""
    everything = reader_of(bench, DEFAULT_LAYERS).read(texts, TopicOptions(), pooled=True)
    torch.manual_seed(0)
    batch = everything.take(range(200))
    model = recipe.build(TopicOptions(most_terms=0, least_error=0.7), Dataset([], batch, [], bench.loader.device))
    features = recipe.features_of(model, batch)
    recipe.measure_distances(model, features)
    model.adopt([], Network.empty(features.shape[1]))
    return model, recipe.features_of(model, everything)


def _ours(model: TopicModel, features: Floats, labels: Sequence[str]) -> list[bool]:
    online = TopicLearner(model, LearningSettings().memory)
    return [online.learn(x, Judgement((label,))) for x, label in zip(features, labels, strict=True)]


def _river(texts: Sequence[str], labels: Sequence[str]) -> list[bool]:
    words = feature_extraction.BagOfWords(tokenizer=lambda text: iter(terms_of(text, "grams")), strip_accents=False)
    model, right = naive_bayes.MultinomialNB(alpha=0.3), []
    for text, label in zip(texts, labels, strict=True):
        bag = words.transform_one(text)
        right.append(model.predict_one(bag) == label)
        model.learn_one(bag, label)
    return right


def _sgd(inputs: Floats, labels: Sequence[str]) -> list[bool]:
    """It has to be told the classes in advance."""
    model, right = SGDClassifier(loss="log_loss", random_state=0), [False]
    for i, label in enumerate(labels):
        if i:
            right.append(model.predict(inputs[i : i + 1])[0] == label)
        model.partial_fit(inputs[i : i + 1], [label], classes=None if i else sorted(set(labels)))
    return right


def from_nothing(bench: Bench) -> None:
    rows = []
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (corpus, splits) in zip(figure.subplots(1, 2, sharey=True), STREAMS.items(), strict=True):
        examples = [example for split in splits for example in bench.examples(corpus, split)]
        texts, labels = prepared(examples), classes_of(examples)
        model, features = empty_model(bench, texts)
        hashed = HashingVectorizer(analyzer=lambda text: terms_of(text, "grams"), n_features=2**16).transform(texts)
        runs = {
            "textsift": _ours(model, features, labels),
            "River naive Bayes": _river(texts, labels),
            "SGDClassifier, terms": _sgd(hashed, labels),
            "SGDClassifier, our vectors": _sgd(features, labels),
        }
        rows.append((corpus, *(float(np.mean(right)) for right in runs.values())))
        for name, right in runs.items():
            axes.plot(range(500, len(right) + 1), np.convolve(right, np.ones(500) / 500, "valid"), label=name, lw=1)
        axes.set(title=corpus, xlabel="rows seen", ylabel="accuracy on the last 500")
    axes.legend()
    figure.savefig(DOCS / "learning-curve.png", dpi=110)
    publish(PAGE, "from nothing", ["accuracy", *runs], rows)


class Pupil:
    """A trained model under the learner's own bookkeeping and guard."""

    def __init__(self, bench: Bench, training: Sequence[Example]) -> None:
        model = train(TrainingConfig("topic", cache=bench.cache), training, bench.loader).model
        assert isinstance(model, TopicModel)
        self._bench, self._model = bench, model
        self.forget()

    def forget(self, guard: bool = True) -> None:
        base = Bundle(self._model, None, Manifest.model_construct(), "base")  # type: ignore[call-arg]
        self.room = Classroom(base, guard=guard)
        self.session = self.room.session

    def features(self, examples: Sequence[Example]) -> Floats:
        return features_of(self._bench, self._model, examples)

    def teach(self, features: Floats, labels: Sequence[str]) -> None:
        for x, label in zip(features, labels, strict=True):
            self.room.learn(Feedback(None, "topic", "-", label), x)
        self.room.store()

    def guesses(self, features: Floats) -> np.ndarray:
        online = self.session.online
        assert isinstance(online, TopicLearner)
        return np.array(online.labels)[online.ran.network.respond(features).outputs.argmax(1)]


def feedback(bench: Bench) -> None:
    pupil = Pupil(bench, bench.examples("tweets-en", "train"))
    stream, test = (bench.examples("tweets-en", split) for split in ("stream", "test"))
    inputs, truth, draw = pupil.features(test), classes_of(test), random.Random(0)
    rows = []

    def note(state: str) -> None:
        guesses = pupil.guesses(inputs)
        scores = float(np.mean(guesses == truth)), float(f1_score(truth, guesses, average="macro"))
        rows.append((state, *scores, pupil.session.progress.updates, pupil.session.events["guard"]))

    note("trained on the earlier year")
    pupil.teach(pupil.features(stream), classes_of(stream))
    note("after the later year's stream, as feedback")
    wrong = [draw.choice(sorted(set(truth) - {label})) for label in classes_of(stream[:500])]
    for guard in (True, False):
        pupil.forget(guard)
        pupil.teach(pupil.features(stream[:500]), wrong)
        note(f"after 500 wrong labels instead, guard {'on' if guard else 'off'}")
    pupil.session.roll_back("", 0, {})
    pupil.room.store()
    note("then rolled back")
    show("feedback", ["tweets-en's test file", "accuracy", "macro-F1", "updates kept", "guard trips"], rows)


def new_class(bench: Bench) -> None:
    training, test = (bench.examples("thucnews-titles-zh", split) for split in ("train", "test"))
    truth, rows = np.array(classes_of(test)), []
    for new in ("education", "finance", "sports"):
        draw = random.Random(0)
        known, unknown = ([e for e in training if (e.labels == (new,)) == side] for side in (False, True))
        draw.shuffle(known)
        pupil, lesson = Pupil(bench, known[50:]), draw.sample(known[:50] + draw.sample(unknown, 50), 100)
        inputs = pupil.features(test)
        before = pupil.guesses(inputs) == truth
        pupil.teach(pupil.features(lesson), classes_of(lesson))
        after = pupil.guesses(inputs) == truth
        shares = after[truth == new], before[truth != new], after[truth != new]
        rows.append((new, *(float(share.mean()) for share in shares), pupil.session.events["guard"]))
    show("new class", ["class left out", "its recall", "others' accuracy before", "after", "guard trips"], rows)


def endurance(bench: Bench) -> None:
    pupil, test = (
        Pupil(bench, bench.examples("thucnews-titles-zh", "train")),
        bench.examples("thucnews-titles-zh", "test"),
    )
    features, labels = pupil.features(test), np.array(classes_of(test))
    draw, rows = np.random.default_rng(0), []
    with threadpool_limits(1):
        for _ in range(4):
            started = time.process_time()
            for _ in range(50):
                some = draw.integers(1000, len(features), size=1000)
                jitter = draw.normal(scale=0.005, size=(1000, features.shape[1])).astype(np.float32)
                pupil.teach(features[some] + jitter, labels[some].tolist())
            online, rate = pupil.session.online, round(50_000 / (time.process_time() - started))
            finite = all(np.isfinite(a).all() for a in (online.serving_arrays() | online.checkpoint_arrays()).values())
            accuracy = float(np.mean(pupil.guesses(features[:1000]) == labels[:1000]))
            state = online.units, "yes" if finite else "no", accuracy
            rows.append((pupil.session.progress.updates, rate, round(resident_megabytes()), *state))
    show(
        "endurance",
        ["updates", "a CPU second", "process, MB", "units", "all finite", "accuracy on other rows"],
        rows,
    )


def main() -> None:
    parts = {"from-nothing": from_nothing, "feedback": feedback, "new-class": new_class, "endurance": endurance}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the encoder's output here, for the next run")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    bench = Bench(arguments.corpora, BundleLoader(choose_device()), arguments.cache, full=False)
    for part in arguments.only:
        parts[part](bench)


if __name__ == "__main__":
    main()
