"""Swaps tokens for their neighbours in the word table, which in a multilingual table are their translations.

That keeps the layers from forgetting the languages that few posts here are written in.
"""

import json
import random
from collections.abc import Sequence

import regex
import torch
import torch.nn.functional as F
from torch import Tensor

from starters.batching import Item
from textsift.models.encoder.encoder import Encoder

_TRANSLATED = 0.16  # the share of posts
_LEAST_LIKENESS = 0.42
_FEWEST_USES = 12  # of a token, for it to count as one of the posts' own
_HAN = r"\p{Han}"
_SCRIPTS = (r"\p{Latin}", r"\p{Latin}", r"\p{Cyrillic}", r"\p{L}", _HAN)  # a post's new tokens are all of one of these


def _neighbours(directions: Tensor, tokens: Tensor, candidates: Tensor, most: int) -> dict[int, list[int]]:
    """Both are masks of the word table. A token with no near candidate is left out."""
    others, found = candidates.nonzero()[:, 0], {}
    table = directions[others].T
    for some in tokens.nonzero()[:, 0].split(512):
        likeness, nearest = (directions[some] @ table).topk(most)
        for token, near, places in zip(some.tolist(), likeness >= _LEAST_LIKENESS, nearest, strict=True):
            if near.any():
                found[token] = others[places[near]].tolist()
    return found


def _translations(encoder: Encoder, items: Sequence[Item]) -> dict[str, dict[int, list[int]]]:
    """By script, for each of the posts' own tokens."""
    spellings = [spelling for spelling, _ in json.loads(encoder.tokenizer.stored())["model"]["vocab"]]
    table = encoder.network.words.weight[: len(spellings)].float().cpu()
    directions = F.normalize(table - table.mean(0))
    tokens = torch.tensor([token for item in items for piece in item.pieces for token in piece[1:-1]])
    common = tokens.bincount(minlength=len(table)) >= _FEWEST_USES
    found = {}
    for script in dict.fromkeys(_SCRIPTS):
        written = torch.tensor([bool(regex.search(script, spelling)) for spelling in spellings])
        if script == _HAN:  # Chinese has posts of its own, but few of the kinds of hate that the English corpora hold
            found[script] = _neighbours(directions, common & ~written, written, 3)
        else:
            found[script] = _neighbours(directions, common, written & ~common, 4 if "Cyrillic" in script else 16)
    return found


def translate_some(encoder: Encoder, items: Sequence[Item], draw: random.Random) -> None:
    by_script = _translations(encoder, items)
    for item in draw.sample(items, int(_TRANSLATED * len(items))):
        rate, translations = draw.choice((0.5, 0.8, 1.0)), by_script[draw.choice(_SCRIPTS)]
        for piece in item.pieces:
            piece[:] = [draw.choice(translations.get(t, [t])) if draw.random() < rate else t for t in piece]
