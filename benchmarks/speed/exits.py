"""What the early exits save, and what they lose, on the test halves of the sources that were held out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks.tables import publish
from starters.exit_texts import buried_texts
from starters.held_out import SEEN_SOURCES, UNSEEN_SOURCES
from textsift.config.settings import STARTERS, WorkerSettings
from textsift.models.bundle import Bundle, BundleLoader
from textsift.models.engine import Engine
from textsift.models.labelled.exit import staying
from textsift.models.model import Flags
from textsift.models.results import is_grave
from textsift.models.text.normalise import normalise
from textsift.models.text.pieces import capped

_SLICE = 512
_KINDS = ("spam", "labels")


def _judged(bundles: Mapping[str, Bundle], texts: Sequence[str]) -> tuple[Flags, Flags, Flags]:
    """[texts] whether each is flagged, whether for a grave label, and whether it leaves early in every model."""
    flagged, grave, leaves = np.zeros(len(texts), bool), np.zeros(len(texts), bool), np.ones(len(texts), bool)
    for start in range(0, len(texts), _SLICE):
        rows = slice(start, start + _SLICE)
        some = [normalise(capped(text)) for text in texts[rows]]
        for name, batch in Engine(bundles).batches(dict.fromkeys(bundles, some)).items():
            model = bundles[name].model
            scores = model.predict(batch).scores
            for entry in bundles[name].manifest.policy or []:
                reached = scores[:, model.labels.index(entry.label)] >= (entry.review or np.inf)
                flagged[rows] |= reached
                grave[rows] |= reached & is_grave(entry.label)
            if model.exits:
                leaves[rows][staying(model.guesses(batch))] = False
    return flagged, grave, leaves


def exits(root: Path, device: torch.device, backlog: Sequence[str]) -> None:
    loader = BundleLoader(device, runtime=WorkerSettings().runtime)
    served, whole = ({kind: loader.open(STARTERS[kind], door) for kind in _KINDS} for door in (True, False))
    groups = {
        "held out: everyday posts": [kind for kind in UNSEEN_SOURCES if kind.name.startswith("everyday")],
        "held out: violations": [kind for kind in UNSEEN_SOURCES if kind.harm],
        "seen sources: threats and self-harm": [kind for kind in SEEN_SOURCES if kind.harm],
    }
    posts = {name: [text for kind in kinds for text in kind.texts(root, "test")] for name, kinds in groups.items()}
    posts |= {"violations after harmless posts": buried_texts(root, "test"), "the new posts above": list(backlog)}
    rows = []
    for name, some in posts.items():
        texts = list(dict.fromkeys(some))
        (kept, _, leaves), (flagged, grave, _) = _judged(served, texts), _judged(whole, texts)
        shares = (f"{kept[flags].sum():,} of {flags.sum():,}" for flags in (flagged, grave))
        rows.append((name, len(texts), f"{leaves.mean():.0%}", *shares))
    publish("speed.md", "exits", ["posts", "rows", "leave early", "flags kept", "of `self_harm` and `violence`"], rows)
