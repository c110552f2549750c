"""Chooses the starters' policy: each label may flag a share of the harmless posts of sources that were held out."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from starters.held_out import EVERYDAY, SEEN_SOURCES, UNSEEN_SOURCES, Kind
from starters.served import Served
from starters.sources import posts
from textsift.models.manifest import NAME, Manifest, PolicyEntry, read_manifest

# The share of everyday posts that each label may flag, in the language where it flags more. The labels of abuse
# overlap, so the sum is more than all of them flag together. Swearing alone decides nothing.
BUDGETS = {
    "spam": 0.008,
    "offensive": 0.0105,
    "harassment": 0.007,
    "hate": 0.0015,
    "violence": 0.0022,
    "sexual": 0.0012,
    "self_harm": 0.004,
    "illicit": 0.0018,
    "personal_data": 0.0005,
}
# Everyday posts seldom resemble the rare harms, so their budgets alone would let in every look-alike.
_LOWEST = 0.33
# A missed cry for help costs the most. And below a half, `hate` flags posts that merely name a group.
_OWN_LOWEST = {"self_harm": 0.0, "hate": 0.5}
_LOWEST_BLOCK = 0.98
_BLOCKED = 2  # of some 13,000 harmless posts; the highest are bargains and giveaways, which read like adverts
# Options that change no weight, chosen on the same posts. On unseen sources the models are less sure in Chinese than in
# English, and one threshold must serve both. A sentence that the encoder has read again needs hardly any penalty.
_OPTIONS: dict[str, dict[str, float]] = {
    "spam": {"chinese_shift": 0.6, "doubt": 0.2, "fewest_sentences": 3, "reread": 3, "window": True},
    "labels": {"chinese_shift": 0.8, "doubt": 0.6, "length_penalty": 0.16},
}


def _scores(served: Served, label: str, texts: list[str]) -> NDArray[np.float64]:
    model = "spam" if label == "spam" else "labels"
    return np.array([verdict["results"][model]["scores"][label] for verdict in served.verdicts(texts)])


def _above(score: float) -> float:
    """The next score that a verdict can show."""
    return math.floor(score * 1e4 + 1.5) / 1e4


def _write(manifest: Manifest, folder: Path) -> None:
    (folder / NAME).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def write_policy(root: Path, folder: Path) -> None:
    """Spam is blocked only above the score of nearly every harmless post that was set aside, of whatever kind."""
    for kind, options in _OPTIONS.items():
        manifest = read_manifest(folder / kind)[0]
        manifest.options |= options
        _write(manifest, folder / kind)
    served = Served(folder)
    everyday = [Kind(language, corpora).texts(root, "dev") for language, corpora in EVERYDAY.items()]
    harmless = [text for kind in (*UNSEEN_SOURCES, *SEEN_SOURCES) if not kind.harm for text in kind.texts(root, "dev")]
    harmless += [p.text for corpus in ("written-en", "written-zh") for p in posts(root, corpus, "dev") if not p.harmful]
    block = max(_above(np.sort(_scores(served, "spam", harmless))[-1 - _BLOCKED]), _LOWEST_BLOCK)
    entries = []
    for label, budget in BUDGETS.items():
        cut = max(np.quantile(_scores(served, label, texts), 1 - budget, method="lower") for texts in everyday)
        entries.append(
            PolicyEntry(
                label=label,
                review=max(_above(cut), _OWN_LOWEST.get(label, _LOWEST)),
                block=block if label == "spam" else None,
                never_block=label == "self_harm",
            )
        )
    for kind in ("spam", "labels"):
        manifest = served.manifests[kind]
        manifest.policy = [entry for entry in entries if entry.label in manifest.labels]
        _write(manifest, folder / kind)
