"""How closely the worker's encoder follows float32, in what the starters then decide."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import starter_data as data
from benchmarks.tables import publish
from textsift.config.settings import STARTERS, WorkerSettings
from textsift.models.bundle import Shelf
from textsift.models.policy import DEFAULT_POLICY, strictness
from textsift.train.evaluation import measure, predict
from textsift.train.reading import Reader


def agreement(root: Path, device: torch.device, cache: Path | None, table: str) -> None:
    """The reference is our float32 network on a CPU, which a test holds to within 0.0001 of `transformers`."""
    tests = {
        "spam": (
            "spam_f1",
            [e for c in ("sms-en", "youtube-en", "sms-zh") for e in data.spam_examples(root, c, "test", 1100)],
        ),
        "labels": (
            "micro_f1",
            [e for c in ("gab-en", "cold-zh") for e in data.moderation_examples(root, c, "test")],
        ),
        "topic": (
            "macro_f1",
            [e for c in ("huffpost-en", "thucnews-titles-zh") for e in data.topic_examples(root, c, "test", 1500)],
        ),
    }
    exact, fast = Shelf(torch.device("cpu")), Shelf(device, runtime=WorkerSettings().runtime)
    rows: list[Any] = []
    for name, (figure, examples) in tests.items():
        bundles = exact.open(STARTERS[name]), fast.open(STARTERS[name])
        labels = bundles[0].model.labels
        both = [
            predict(b.model, Reader(b.encoder, folder), examples)
            for b, folder in zip(bundles, (cache, None), strict=True)
        ]
        actions = [strictness(DEFAULT_POLICY, name, labels, p.scores.astype(np.float64)) for p in both]
        scores = [f"{measure(labels, name == 'labels', examples, p)[figure]:.4f}" for p in both]
        same = np.mean(actions[0] == actions[1]), (both[0].chosen == both[1].chosen).all(1).mean()
        rows.append((name, len(examples), *(f"{share:.1%}" for share in same), figure, *scores))
    publish(
        "speed.md", table, ["starter", "test rows", "same action", "same labels", "measure", "float32", "served"], rows
    )
