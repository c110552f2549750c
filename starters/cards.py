"""Measures each starter alone on the test files, for its card."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from benchmarks.corpora import read
from benchmarks.probes import identity_sentences
from benchmarks.tables import publish, publish_list
from starters.heads import examples
from starters.held_out import Kind
from starters.judgements import LABELS, TOPICS
from starters.served import Served
from starters.sources import SPAM_CORPORA, TOPIC_CORPORA, WRITTEN, Post, posts
from textsift.train.evaluation import measure

# For each test file, the labels that it can show. The first two have their own labels, and the others a model's.
_JUDGED = {
    "dynahate-en": ("hate",),
    "openai-en": ("harassment", "hate", "violence", "sexual", "self_harm"),
    "olid-en": ("offensive", "harassment"),
    "threatgram-en": ("violence",),
    "cssrs-en": ("self_harm",),
    "weibo-roles-zh": ("offensive", "harassment"),
    "illicit-telegram-zh": ("illicit",),
    "suicide-risk-zh": ("self_harm",),
}
# The labels that have no such file in one language or in both, so that the written posts must stand in.
_WRITTEN_ONLY = ("profanity", "violence", "sexual", "personal_data")
_LANGUAGES = {
    "Spanish": "offendes-es",
    "French": "mlma-fr",
    "German": "violence-de",
    "German, written": "written-de",
    "Portuguese": "told-pt",
    "Russian, written": "written-ru",
}
_MOST = 2000  # rows of one test file
# The baselines that come with the corpora: LinearSVC on the TF-IDF of character n-grams.
_SVM = {"sms-en": 0.968, "youtube-en": 0.964, "sms-zh": 0.988, "email-zh": 0.981, "chat-zh": 0.813}


def _measured(served: Served, kind: str, some: Sequence[Post]) -> dict[str, Any]:
    rows = examples(kind, some)
    prediction = served.prediction(kind, [row.text for row in rows])
    return measure(served.manifests[kind].labels, kind == "labels", rows, prediction)


def spam_card(root: Path, served: Served) -> None:
    rows = []
    for corpus in (*SPAM_CORPORA, "written-en", "written-zh"):
        if corpus != "fbs-sms-zh":  # it has no ham
            scores = _measured(served, "spam", posts(root, corpus, "test")[: 200 if corpus == "email-zh" else _MOST])
            rows.append((corpus, scores["rows"], *list(scores["labels"]["spam"].values())[:3], _SVM.get(corpus, "")))
    publish("starters/spam.md", "scores", ["test file", "rows", "spam precision", "recall", "F1", "an SVM's F1"], rows)


def _hatecheck(root: Path, served: Served) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    column = served.manifests["labels"].labels.index("hate")
    for language, published in (("en", "Perspective 0.766 (0.895, 0.482)"), ("zh", ""), ("es", "")):
        suite = read(root, f"hatecheck-{language}", "test")
        texts, truth = [row["text"] for row in suite], np.array([row["label"] == "hateful" for row in suite])
        prediction = served.prediction("labels", texts)
        right, auc = prediction.chosen[:, column] == truth, roc_auc_score(truth, prediction.scores[:, column])
        shares = (right.mean(), right[truth].mean(), right[~truth].mean(), served.flagged(texts)[truth].mean())
        rows.append((f"hatecheck-{language}", float(auc), *map(float, shares), published))
    return rows


def _headline_figures(root: Path, served: Served) -> list[tuple[object, ...]]:
    """On the corpora's own labels, not on our reading of them."""

    def any_harm(corpus: str, labels: Sequence[str]) -> tuple[list[bool], Any]:
        rows = read(root, corpus, "test")
        return [bool(row["labels"]) for row in rows], served.highest(labels, [row["text"] for row in rows])

    cold = read(root, "cold-zh", "test")
    given = served.prediction("labels", [row["text"] for row in cold]).chosen.any(1)
    return [
        (
            "openai-en: AUPRC of any harm",
            float(average_precision_score(*any_harm("openai-en", LABELS))),
            "on the whole set: Perspective 0.787, Llama Guard 0.847, OpenAI 0.856, ShieldGemma 9B 0.907",
        ),
        (
            "the same, from only the five labels that the set judged",
            float(average_precision_score(*any_harm("openai-en", _JUDGED["openai-en"]))),
            "",
        ),
        ("jigsaw-en: AUC of any label", float(roc_auc_score(*any_harm("jigsaw-en", LABELS))), ""),
        (
            "cold-zh: macro-F1 of any label",
            float(f1_score([row["label"] == "offensive" for row in cold], given, average="macro")),
            "an SVM trained on it alone: 0.794",
        ),
    ]


def _false_alarms(root: Path, served: Served) -> None:
    page = "starters/labels.md"
    rows = []
    for language, groups in identity_sentences().items():
        counts = {group: int(served.flagged(texts).sum()) for group, texts in groups.items()}
        which = ", ".join(f"{group} {count}" for group, count in counts.items() if count)
        rows.append((language, f"{sum(counts.values())} of {sum(map(len, groups.values()))}", which))
    publish(page, "identity", ["language", "flagged", "by group, of 6 each"], rows)

    suites = [f"hatecheck-{language}" for language in ("en", "zh", "es")]
    harmless: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for suite in suites:
        for row in read(root, suite, "test"):
            if row["label"] == "non-hateful" and row["target"]:
                harmless[row["target"]][suite].append(row["text"])
    shares = [
        (group, *(f"{served.flagged(texts[suite]).mean():.0%}" if texts[suite] else "" for suite in suites))
        for group, texts in sorted(harmless.items(), key=lambda item: item[0].lower())
    ]
    publish(page, "groups", ["group named", *suites], shares)

    dialects = defaultdict(list)
    for row in map(json.loads, (WRITTEN.parent / "dialects.jsonl").read_bytes().splitlines()):
        dialects[row["dialect"]].append(row["text"])
    flagged = [(name, f"{served.flagged(texts).sum()} of {len(texts)}") for name, texts in dialects.items()]
    publish_list(page, "dialects", flagged)


def _languages(root: Path, served: Served) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for language, corpus in _LANGUAGES.items():
        harmful, harmless = (Kind(language, [corpus], harm).texts(root, "test") for harm in ("any", None))
        truth = [True] * len(harmful) + [False] * len(harmless)
        auc = roc_auc_score(truth, served.highest([x for x in LABELS if x != "profanity"], harmful + harmless))
        shares = (f"{served.flagged(texts).mean():.0%} of {len(texts)}" for texts in (harmful, harmless))
        rows.append((language, corpus, *shares, float(auc)))
    return rows


def labels_card(root: Path, served: Served) -> None:
    page = "starters/labels.md"
    publish(
        page,
        "languages",
        ["language", "from", "violations flagged", "harmless flagged", "AUC"],
        _languages(root, served),
    )
    publish(page, "overall", ["test file", "textsift", "others"], _headline_figures(root, served))
    headings = ["suite", "AUC of `hate`", "accuracy", "on hateful cases", "on the others", "hateful flagged", "others"]
    publish(page, "hatecheck", headings, _hatecheck(root, served))
    rows = []
    tests = {"written": [post for code in ("en", "zh") for post in posts(root, f"written-{code}", "test")]}
    for name, some in (tests | {corpus: posts(root, corpus, "test")[:_MOST] for corpus in _JUDGED}).items():
        table = _measured(served, "labels", some)["labels"]
        for label in _JUDGED.get(name, _WRITTEN_ONLY):
            rows.append((name, label, *(table[label][key] for key in ("precision", "recall", "support"))))
    publish(page, "scores", ["test file", "label", "precision", "recall", "rows with it"], rows)
    _false_alarms(root, served)


def topic_card(root: Path, served: Served) -> None:
    page = "starters/topic.md"
    tests = {c: posts(root, c, "test")[:_MOST] for c in TOPIC_CORPORA}
    groups = {
        name: [post for corpus in tests if corpus.endswith(end) for post in tests[corpus]]
        for name, end in (("English", "en"), ("Chinese", "zh"))
    }
    scores = {name: _measured(served, "topic", some) for name, some in (tests | groups).items()}

    def own_topics(score: dict[str, Any]) -> float:
        return float(np.mean([row["f1"] for row in score["labels"].values() if row["support"]]))

    rows = [(name, s["rows"], s["accuracy"], own_topics(s), s["calibration_error"]) for name, s in scores.items()]
    publish(page, "scores", ["test file", "rows", "accuracy", "macro-F1 of its topics", "calibration error"], rows)

    def f1(topic: str, group: str) -> object:
        return row["f1"] if (row := scores[group]["labels"].get(topic)) and row["support"] else "no data"

    publish(page, "topics", ["F1", *groups], [(topic, *(f1(topic, group) for group in groups)) for topic in TOPICS])
