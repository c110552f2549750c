"""Scored posts that no model had to read."""

import numpy as np

from textsift.data.examples import Example
from textsift.decision.policy import Policy
from textsift.evaluation.sample import Sample, Scored
from textsift.messages.posts import Post
from textsift.models.results import Classification


def scored(columns, labels=None, truncated=(), texts=None, rules=(), unknown=None):
    """`columns` has the scores of each label of the model `m`, and `labels` has each row's true ones."""
    rows = [dict(zip(columns, row, strict=True)) for row in np.round(list(columns.values()), 4).T.tolist()]
    classifications = [
        Classification(i in truncated, {}, {"m": dict(sorted(row.items(), key=lambda pair: -pair[1]))})
        for i, row in enumerate(rows)
    ]
    posts = [Post(i, texts[i] if texts else "", [], {}) for i in range(len(rows))]
    examples = labels and [
        Example("", tuple(own), frozenset((unknown or {}).get(i, ()))) for i, own in enumerate(labels)
    ]
    return Scored(Sample(posts, examples), classifications, Policy([], rules))


def mixture(draw, harmful, harmless, apart=4.0):
    """Rows with the label `x` and rows without, whose log-odds are normal and that far apart."""
    logits = np.concatenate([draw.normal(apart / 2, 1.5, harmful), draw.normal(-apart / 2, 1.5, harmless)])
    return scored({"x": 1 / (1 + np.exp(-logits))}, [["x"]] * harmful + [[]] * harmless)
