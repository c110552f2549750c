"""The default presets beside a linear SVM on TF-IDF."""

from typing import Any

import numpy as np
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from benchmarks.accuracy.bench import PAGE, Bench, classes_of, scored, tf_idf
from benchmarks.tables import publish, show
from textsift.data.examples import by_frequency, truth_of
from textsift.models.model import Flags
from textsift.train.training import TrainingConfig

SPAM = {"sms-en": None, "youtube-en": None, "sms-zh": 16_000, "email-zh": None, "chat-zh": None}
LABELS = ("goemotions-en", "events-zh")
TOPIC = ("reuters-10-en", "newsgroups-10-en", "tweets-en", "thucnews-titles-zh")
ENCODERS: dict[str, tuple[str, str]] = {"reuters-10-en": ("topic", "macro_f1")}


def paired_bootstrap(truth: Flags, ours: Flags, theirs: Flags) -> str:
    """The 95% interval of our F1 minus theirs, over 2,000 resamples of the test rows."""
    rows = np.random.default_rng(0).integers(len(truth), size=(2000, len(truth)))

    def f1(chosen: Flags) -> Any:
        return 2 * (truth & chosen)[rows].sum(1) / (truth[rows].sum(1) + chosen[rows].sum(1))

    low, high = np.percentile(f1(ours) - f1(theirs), [2.5, 97.5])
    return f"{low:+.3f} to {high:+.3f}"


def _spam_row(bench: Bench, corpus: str, most: int | None, with_dev: bool = False) -> list[Any]:
    training, test = bench.examples(corpus, "train", most), bench.examples(corpus, "test")
    dev = bench.examples(corpus, "dev") if with_dev else []
    run = bench.run(TrainingConfig("spam"), training, test, dev)
    known, unseen = tf_idf(corpus, training, [*dev, *test])
    margins = LinearSVC().fit(known, classes_of(training)).decision_function(unseen)
    cut = 0.0
    if dev:  # we calibrate on the dev file, so the SVM gets its threshold from it too
        spam = np.array(classes_of(dev)) == "spam"
        cut = max(np.linspace(-1.5, 1.5, 61), key=lambda cut: f1_score(spam, margins[: len(dev)] > cut))
    truth, theirs = np.array(classes_of(test)) == "spam", margins[len(dev) :] > cut
    interval = paired_bootstrap(truth, run.prediction.chosen[:, 1], theirs)
    f1s = run.scores["spam_f1"], float(f1_score(truth, theirs))
    return [corpus, *f1s, interval, run.scores["calibration_error"]]


def spam(bench: Bench) -> None:
    rows = [_spam_row(bench, corpus, most) for corpus, most in SPAM.items()]
    rows.append(["mean of those", *(float(np.mean([row[i] for row in rows])) for i in (1, 2)), "", ""])
    rows.append(_spam_row(bench, "camouflage-zh", 16_000, with_dev=True))
    publish(PAGE, "spam", ["corpus", "spam F1", "SVM", "difference, 95%"], (row[:-1] for row in rows))
    show("spam", ["corpus", "calibration error"], ((row[0], row[-1]) for row in rows))


def labels(bench: Bench) -> None:
    rows = []
    for corpus in LABELS:
        training, test = bench.examples(corpus, "train"), bench.examples(corpus, "test")
        names = by_frequency(training)
        known, unseen = tf_idf(corpus, training, test, words=True)
        margins = OneVsRestClassifier(LinearSVC()).fit(known, truth_of(training, names)[0]).decision_function(unseen)
        results = {"SVM": scored(names, test, (margins > 0) | (margins == margins.max(1, keepdims=True)))}
        results["frozen"] = bench.run(TrainingConfig("labels"), training, test).scores
        if bench.full:
            results["fine-tuned"] = bench.run(TrainingConfig("labels", fine_tune=3), training, test).scores
        rows += [(corpus, name, s["instance_f1"], s["label_f1"]) for name, s in results.items()]
    publish(PAGE, "labels", ["corpus", "model", "instance-F1", "label-F1"], rows)


def topic(bench: Bench) -> None:
    rows = []
    for corpus in TOPIC:
        training, test = bench.examples(corpus, "train"), bench.examples(corpus, "test")
        scores = bench.run(TrainingConfig("topic"), training, test).scores
        known, unseen = tf_idf(corpus, training, test, words=corpus != "tweets-en")
        theirs = f1_score(
            classes_of(test), LinearSVC().fit(known, classes_of(training)).predict(unseen), average="macro"
        )
        rows.append((corpus, scores["macro_f1"], float(theirs), scores["calibration_error"]))
    publish(PAGE, "topic", ["corpus", "topic macro-F1", "SVM"], (row[:-1] for row in rows))
    show("topic", ["corpus", "calibration error"], ((row[0], row[-1]) for row in rows))


def encoders(bench: Bench) -> None:
    rows = []
    for corpus, (kind, measure) in ENCODERS.items():
        training, test = bench.examples(corpus, "train", 2000), bench.examples(corpus, "test", 1000)
        plans = (TrainingConfig(kind), TrainingConfig(kind, encoder_of="starter:labels"))
        rows.append((corpus, f"`{measure}`", *(bench.run(config, training, test).scores[measure] for config in plans)))
    show("encoders", ["corpus", "measure", "plain", "the starters'"], rows)
