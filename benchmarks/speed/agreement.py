"""How closely the worker's encoder follows float32, in what the starters then decide."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.tables import publish
from starters.heads import examples
from starters.sources import posts
from textsift.config.settings import STARTERS, WorkerSettings
from textsift.decision.policy import Policy
from textsift.decision.thresholds import thresholds_for
from textsift.models.bundle import BundleLoader
from textsift.models.results import Classification
from textsift.train.evaluation import measure, predict
from textsift.train.featurizer import Featurizer

_TESTS: list[tuple[str, str, tuple[str, ...], int]] = [
    ("spam", "spam_f1", ("sms-en", "youtube-en", "sms-zh"), 1100),
    ("labels", "micro_f1", ("olid-en", "weibo-roles-zh"), 1500),
    ("topic", "macro_f1", ("huffpost-en", "thucnews-titles-zh"), 1500),
]


def _action(policy: Policy, name: str, labels: list[str], scores: list[float]) -> str:
    ranked = dict(sorted(zip(labels, scores, strict=True), key=lambda pair: -pair[1]))
    return policy.decide(Classification(False, {}, {name: ranked})).action


def agreement(root: Path, device: torch.device, cache: Path | None, table: str) -> None:
    """The reference is our float32 network on a CPU, which a test holds to within 0.0001 of `transformers`."""
    tests = {
        kind: (figure, examples(kind, [post for corpus in corpora for post in posts(root, corpus, "test")[:most]]))
        for kind, figure, corpora, most in _TESTS
    }
    exact, fast = BundleLoader(torch.device("cpu")), BundleLoader(device, runtime=WorkerSettings().runtime)
    rows: list[Any] = []
    for name, (figure, some) in tests.items():
        bundles = exact.open(STARTERS[name]), fast.open(STARTERS[name])
        labels = bundles[0].model.labels
        both = [
            predict(b.model, Featurizer(b.encoder, folder), some)
            for b, folder in zip(bundles, (cache, None), strict=True)
        ]
        policy = Policy(thresholds_for(None, {name: bundles[0].manifest}))
        actions = [np.array([_action(policy, name, labels, row) for row in p.scores.tolist()]) for p in both]
        scores = [f"{measure(labels, name == 'labels', some, p)[figure]:.4f}" for p in both]
        same = np.mean(actions[0] == actions[1]), (both[0].chosen == both[1].chosen).all(1).mean()
        rows.append((name, len(some), *(f"{share:.1%}" for share in same), figure, *scores))
    publish(
        "speed.md", table, ["starter", "test rows", "same action", "same labels", "measure", "float32", "served"], rows
    )
