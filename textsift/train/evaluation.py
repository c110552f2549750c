"""How well a model's predictions match the labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from textsift.data.examples import Example, by_frequency, truth_of
from textsift.models.batch import Batch, Floats
from textsift.models.model import Flags, Model, Prediction
from textsift.models.text.normalise import VERSION, normalise
from textsift.models.text.pieces import capped
from textsift.train.featurizer import Featurizer, slices

_BINS = 10


def prepared(examples: Sequence[Example], version: int = VERSION) -> list[str]:
    return [normalise(capped(example.text), version) for example in examples]


def predict_batch(model: Model, batch: Batch) -> Prediction:
    parts = [model.predict(part) for part in slices(batch)]
    return Prediction(np.vstack([part.scores for part in parts]), np.vstack([part.chosen for part in parts]))


def predict(model: Model, featurizer: Featurizer, examples: Sequence[Example]) -> Prediction:
    texts = prepared(examples, model.text_version)
    return predict_batch(model, featurizer.read(texts, model.options, pooled=not model.reads_tokens))


def calibration_error(confidence: Floats, right: Flags) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, over ten equal bins."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(confidence))


def measure(labels: Sequence[str], many: bool, examples: Sequence[Example], prediction: Prediction) -> dict[str, Any]:
    """The papers' measures. A label that the model lacks counts as missed; one not judged for a row does not count."""
    strangers = [label for label in by_frequency(examples) if label not in labels]
    labels = [*labels, *strangers]
    padding = ((0, 0), (0, len(strangers)))
    scores, chosen = np.pad(prediction.scores, padding), np.pad(prediction.chosen, padding)
    truth, judged = truth_of(examples, labels)
    chosen = chosen & judged
    table = {}
    for i, label in enumerate(labels):
        if truth[:, i].any() or chosen[:, i].any():
            p, r, f, _ = metrics.precision_recall_fscore_support(
                truth[:, i], chosen[:, i], average="binary", zero_division=0
            )
            table[label] = {
                "precision": float(p),
                "recall": float(r),
                "f1": float(f),
                "support": int(truth[:, i].sum()),
            }
    macro = float(np.mean([row["f1"] for row in table.values()])) if table else 1.0
    hits, sizes = (truth & chosen).sum(1), truth.sum(1) + chosen.sum(1)
    summary: dict[str, Any] = {"rows": len(examples), "accuracy": float((truth == chosen).all(1).mean())}
    if many:
        summary |= {
            "instance_f1": float(np.where(sizes, 2 * hits / sizes.clip(1), 1).mean()),
            "label_f1": macro,
            "micro_f1": float(2 * hits.sum() / max(sizes.sum(), 1)),
            "hamming_loss": float((truth != chosen)[judged].mean()),
            "calibration_error": calibration_error(scores[judged], truth[judged]),
        }
    else:
        summary |= {"spam_f1": table["spam"]["f1"]} if "spam" in table else {}
        summary |= {
            "macro_f1": macro,
            "mean_absolute_error": float(np.abs(scores - truth).mean()),
            "calibration_error": calibration_error(scores.max(1), truth[np.arange(len(truth)), scores.argmax(1)]),
        }
    return summary | {"labels": table}


def worst_mistakes(
    labels: Sequence[str], examples: Sequence[Example], prediction: Prediction, count: int
) -> list[dict[str, Any]]:
    """The wrong rows on which the model was surest."""
    truth, judged = truth_of(examples, labels)
    stranger = np.array([not set(example.labels) <= set(labels) for example in examples])
    wrong = ((truth != prediction.chosen) & judged).any(1) | stranger
    errors = (np.abs(prediction.scores - truth) * judged).max(1)
    return [
        {
            "row": int(row) + 1,
            "text": examples[row].text[:300].encode(errors="replace").decode(),
            "expected": list(examples[row].labels),
            "given": [label for label, flag in zip(labels, prediction.chosen[row], strict=True) if flag],
            "error": round(float(errors[row]), 4),
        }
        for row in np.argsort(-errors, kind="stable")
        if wrong[row]
    ][:count]
