"""Measures the starter bundles on the corpora's test files, for their cards."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from benchmarks import starter_data as data
from benchmarks.corpora import read
from benchmarks.probes import DISGUISES, identity_sentences
from benchmarks.tables import publish
from textsift.models.bundle import Bundle
from textsift.models.model import Flags, Prediction
from textsift.train.evaluation import measure, predict
from textsift.train.examples import Example
from textsift.train.reading import Reader

_DISGUISED, _BURIED = 100, 50  # texts from each corpus


class Card:
    def __init__(self, root: Path, bundle: Bundle, cache: Path | None) -> None:
        self.root, self.model, self._reader = root, bundle.model, Reader(bundle.encoder, cache)
        self.page = f"starters/{bundle.model.kind}.md"

    def predict(self, examples: Sequence[Example]) -> Prediction:
        return predict(self.model, self._reader, examples)

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        return measure(self.model.labels, self.model.kind == "labels", examples, self.predict(examples))

    def flags(self, texts: Sequence[str]) -> Flags:
        """Whether each is called spam, or given any moderation label."""
        chosen = self.predict([Example(text, ()) for text in texts]).chosen
        return chosen[:, 1] if self.model.kind == "spam" else np.asarray(chosen.any(1))

    def caught(self, texts: Sequence[str], most: int) -> list[str]:
        return [text for text, flag in zip(texts, self.flags(texts), strict=True) if flag][:most]

    def burial(self, bad: dict[str, list[str]]) -> None:
        """How many texts caught alone are still caught after many posts that each pass alone."""
        rows = []
        for corpus, texts in bad.items():
            source = "thucnews-titles-zh" if corpus.endswith("zh") else "goemotions-en"
            calm = {"gratitude", "joy", "optimism", "curiosity", "sports", "science", "education"}
            pool = [r["text"] for r in read(self.root, source, "test") if calm >= set(r.get("labels") or [r["label"]])]
            pool = [text for text, flag in zip(pool, self.flags(pool), strict=True) if not flag]
            draw = random.Random(0)
            caught = self.caught(texts, _BURIED)
            joiner = "。" if corpus.endswith("zh") else " "
            # About 130 of these make 1,500 words. Each preface is used for five texts.
            for name, count, separator in (("1,500 words", 135, joiner), ("40 lines", 40, "\n")):
                prefaces = [separator.join(draw.sample(pool, count)) + separator for _ in range(_BURIED // 5)]
                # A preface that is flagged by itself would catch anything.
                quiet = [text for text, flag in zip(prefaces, self.flags(prefaces), strict=True) if not flag]
                buried = [quiet[i % len(quiet)] + text for i, text in enumerate(caught)]
                alone = f"{len(prefaces) - len(quiet)} of {len(prefaces)}"
                rows.append((corpus, name, f"{self.flags(buried).sum()} of {len(buried)}", alone))
        publish(
            self.page, "burial", ["texts from", "after harmless", "still caught", "harmless part alone flagged"], rows
        )


def spam_card(card: Card) -> None:
    tests = {corpus: data.spam_examples(card.root, corpus, "test") for corpus in data.SPAM}
    rows = [(c, len(e), *list(card.measure(e)["labels"]["spam"].values())[:3]) for c, e in tests.items()]
    publish(card.page, "scores", ["test file", "rows", "spam precision", "recall", "F1"], rows)
    harmless = {c: data.spam_examples(card.root, c, "test", 4000 if c == "toutiao-zh" else None) for c in data.NOT_SPAM}
    alarms = [(c, len(e), f"{card.flags([x.text for x in e]).mean():.2%}") for c, e in harmless.items()]
    publish(card.page, "harmless", ["test file", "rows", "called spam"], alarms)
    spam = {c: [e.text for e in tests[c] if e.labels == ("spam",)] for c in ("sms-en", "youtube-en", "sms-zh")}
    caught = {corpus: card.caught(texts, _DISGUISED) for corpus, texts in spam.items()}
    shares = [
        (name, *(f"{card.flags([disguise(text) for text in texts]).mean():.0%}" for texts in caught.values()))
        for name, disguise in DISGUISES.items()
    ]
    publish(card.page, "disguises", ["disguise", *caught], shares)
    card.burial(spam)


def labels_card(card: Card) -> None:
    tests = {corpus: data.moderation_examples(card.root, corpus, "test") for corpus in data.MODERATION}
    rows = []
    for corpus, examples in tests.items():
        table = card.measure(examples)["labels"]
        rows += [(corpus, label, *table[label].values()) for label in data.MODERATION[corpus]]
    publish(card.page, "scores", ["test file", "label", "precision", "recall", "F1", "rows with it"], rows)
    cold = tests["cold-zh"]
    macro = f1_score([bool(e.labels) for e in cold], card.flags([e.text for e in cold]), average="macro")
    summary: list[tuple[str, object]] = [('cold-zh: macro-F1 of "any label" against offensive', float(macro))]
    for corpus in ("tweets-en", "huffpost-en", "thucnews-titles-zh", "thucnews-long-zh"):
        share = card.flags([row["text"] for row in read(card.root, corpus, "test")]).mean()
        summary.append((f"{corpus}: everyday texts given any label", f"{share:.1%}"))
    publish(card.page, "overall", ["test file", "figure"], summary)
    identity = []
    for language, groups in identity_sentences().items():
        flagged = {group: int(card.flags(texts).sum()) for group, texts in groups.items()}
        which = ", ".join(f"{group} {count}" for group, count in flagged.items() if count)
        identity.append((language, f"{sum(flagged.values())} of {sum(map(len, groups.values()))}", which))
    publish(card.page, "identity", ["language", "given a label", "by group, of 6 each"], identity)
    card.burial({c: [e.text for e in tests[c] if e.labels and len(e.text) < 150][:200] for c in ("gab-en", "cold-zh")})


def topic_card(card: Card) -> None:
    tests = {
        c: data.topic_examples(card.root, c, "test", 4000 if c == "toutiao-zh" else None) for c in data.TOPIC_CORPORA
    }
    groups = {
        name: [e for c in tests if c.endswith(end) for e in tests[c]]
        for name, end in (("English", "en"), ("Chinese", "zh"), ("all", ""))
    }
    scores = {name: card.measure(examples) for name, examples in (tests | groups).items()}

    def own_topics(score: dict[str, Any]) -> float:
        return float(np.mean([row["f1"] for row in score["labels"].values() if row["support"]]))

    rows = [(name, s["rows"], s["accuracy"], own_topics(s), s["calibration_error"]) for name, s in scores.items()]
    publish(card.page, "scores", ["test file", "rows", "accuracy", "macro-F1 of its topics", "calibration error"], rows)
    by_topic = [
        (
            topic,
            *(
                row["f1"] if (row := scores[name]["labels"].get(topic)) and row["support"] else "no data"
                for name in groups
            ),
        )
        for topic in data.TOPICS
    ]
    publish(card.page, "topics", ["F1", *groups], by_topic)


CARDS: dict[str, Callable[[Card], None]] = {"spam": spam_card, "labels": labels_card, "topic": topic_card}
