"""Chooses the training rows that a spam or label bundle keeps as its anchors."""

import random
from collections.abc import Sequence

import numpy as np
import torch

from textsift.data.examples import Example, truth_of
from textsift.models.corrections.sketch import sketches
from textsift.models.labelled.anchors import Anchors, quantised
from textsift.models.model import Model
from textsift.train.evaluation import predict_batch, prepared
from textsift.train.featurizer import Featurizer

MOST_ANCHORS = 1000
_FOR_EACH_LABEL = 20  # so many are sure of a place, however rare the label, as long as that leaves half to chance


def chosen_rows(examples: Sequence[Example], labels: Sequence[str], most: int) -> list[Example]:
    """A fixed random sample of distinct texts, with some of every label."""
    pool = list({example.text: example for example in examples}.values())
    random.Random(0).shuffle(pool)
    quota = min(_FOR_EACH_LABEL, most // (2 * len(labels)))
    assured = [row for label in labels for row in [row for row in pool if label in row.labels][:quota]]
    return list({example.text: example for example in assured + pool}.values())[:most]


def anchors_for(
    model: Model, featurizer: Featurizer, examples: Sequence[Example], parent: Model | None = None
) -> Anchors:
    """`model` is calibrated, and learned from `examples`. The anchors of its `parent` keep at least half the room."""
    inherited = parent.anchors if parent else None
    rows = chosen_rows(examples, model.labels, MOST_ANCHORS - min(len(inherited or ()), MOST_ANCHORS // 2))
    batch = featurizer.read(prepared(rows, model.text_version), model.options, pooled=not model.reads_tokens)
    vectors = (model.served_vectors(batch) if batch.encoded else torch.zeros(len(rows), 0)).float().cpu().numpy()
    centre, spread = (inherited.centre, inherited.spread) if inherited else (vectors.mean(0), vectors.std(0).clip(1e-4))
    truth, judged = truth_of(rows, model.labels)
    parts: list[np.ndarray] = [
        quantised(((vectors - centre) / spread).astype(np.float32)),
        sketches(batch.texts),
        predict_batch(model, batch).scores,
        np.where(judged, truth, -1).astype(np.int8),
    ]
    if parent and inherited:
        # Their texts are gone, so they keep the parent's scores. The last column stands for each new label.
        columns = [parent.labels.index(label) if label in parent.labels else -1 for label in model.labels]
        scores = np.pad(inherited.scores, ((0, 0), (0, 1)))[:, columns]
        known = np.pad(inherited.truth, ((0, 0), (0, 1)), constant_values=-1)[:, columns]
        theirs: list[np.ndarray] = [inherited.vectors, inherited.sketches, scores, known]
        parts = [np.vstack([own, old[: MOST_ANCHORS - len(rows)]]) for own, old in zip(parts, theirs, strict=True)]
    return Anchors(centre, spread, *parts)
