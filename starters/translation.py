"""Swaps tokens for their neighbours in the word table, which in a multilingual table are their translations.

That keeps the layers from forgetting the languages that few posts here are written in.
"""

import json
import random
from collections import Counter
from collections.abc import Sequence

import regex
import torch
import torch.nn.functional as F

from starters.batching import Item
from textsift.models.encoder.encoder import Encoder

_TRANSLATED = 0.12  # the share of posts
_LEAST_LIKENESS = 0.42
_FEWEST_USES = 12  # of a token, for it to count as one of the posts' own
_SCRIPTS = (r"\p{Latin}", r"\p{Latin}", r"\p{Cyrillic}", r"\p{L}")  # a post's new tokens are all of one of these


def _neighbours(encoder: Encoder, items: Sequence[Item]) -> dict[int, list[int]]:
    """For each of the posts' own tokens, its neighbours that the posts hardly use."""
    counts = Counter(token for item in items for piece in item.pieces for token in piece[1:-1])
    common = torch.tensor([token for token, count in counts.items() if count >= _FEWEST_USES])
    table = encoder.network.words.weight.float().cpu()
    directions = F.normalize(table - table.mean(0))
    rare = directions.index_fill(0, common, 0)
    found = {}
    for tokens in common.split(512):
        likeness, nearest = (directions[tokens] @ rare.T).topk(24)
        for token, alike, others in zip(tokens.tolist(), likeness, nearest, strict=True):
            found[token] = others[alike >= _LEAST_LIKENESS].tolist()
    return found


def translate_some(encoder: Encoder, items: Sequence[Item], draw: random.Random) -> None:
    spellings = [spelling for spelling, _ in json.loads(encoder.tokenizer.stored())["model"]["vocab"]]
    neighbours = _neighbours(encoder, items)
    by_script = {
        script: {
            token: kept
            for token, others in neighbours.items()
            if (
                kept := [other for other in others if other < len(spellings) and regex.search(script, spellings[other])]
            )
        }
        for script in _SCRIPTS
    }
    for item in draw.sample(items, int(_TRANSLATED * len(items))):
        rate, translations = draw.choice((0.5, 0.8, 1.0)), by_script[draw.choice(_SCRIPTS)]
        for piece in item.pieces:
            piece[:] = [draw.choice(translations.get(t, [t])) if draw.random() < rate else t for t in piece]
