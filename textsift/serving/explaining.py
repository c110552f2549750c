"""Finds the words for labels that the caller names. A verdict's own reasons cover only the labels in its results."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from textsift.decision.inquiry import Spans
from textsift.models.engine import Engine
from textsift.models.reasons import reasons
from textsift.models.text.normalise import normalise, trace
from textsift.models.text.pieces import capped


class Labelled(NamedTuple):
    text: str
    labels: Mapping[str, Sequence[str]]  # by model


def deciding_words(engine: Engine, posts: Sequence[Labelled]) -> list[Spans]:
    """For each post. A label that its model lacks is left out."""
    texts, found = [capped(post.text) for post in posts], [Spans() for _ in posts]
    models = {name: bundle.model for name, bundle in engine.bundles.items()}
    wanted = {
        name: [(row, x) for row, post in enumerate(posts) for x in post.labels.get(name, ()) if x in model.labels]
        for name, model in models.items()
    }
    prepared = {
        name: [normalise(texts[row], models[name].text_version) for row, _ in pairs]
        for name, pairs in wanted.items()
        if pairs
    }
    for name, batch in engine.batches(prepared).items():
        model, pairs = models[name], wanted[name]
        weights = model.attribute(batch, [model.labels.index(x) for _, x in pairs], engine.bundles[name].encoder)
        for (row, label), characters in zip(pairs, weights, strict=True):
            words = reasons(texts[row], trace(texts[row], model.text_version), characters)
            found[row].setdefault(label, []).extend((word["start"], word["end"]) for word in words)
    return found
