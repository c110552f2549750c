"""The normalised texts that the early exits learn from, and those on which their limits are set."""

import random
from collections.abc import Sequence
from pathlib import Path

from starters.augmentation import Augmenter
from starters.held_out import EVERYDAY, SEEN_SOURCES, UNSEEN_SOURCES, Kind
from starters.mixture import QUOTAS
from starters.sources import Post, Split, posts
from textsift.models.text.normalise import normalise
from textsift.models.text.pieces import WHOLE_BYTES, capped, chunks, sentences

_UNLABELLED, _LABELLED, _WRITTEN = 3500, 2000, 25_000  # posts of each corpus. The first are new to the models
_HIDDEN, _HIDDEN_SPAM, _HIDDEN_CLEAN = 24_000, 10_000, 20_000  # posts that are learned among harmless ones
_SENTENCES = 0.12  # the share of the pieces whose sentences are learned too
_BURIED, _LONGEST_FILLER = 120, 200  # posts of each kind, and bytes
_HARMFUL = [kind for kind in (*UNSEEN_SOURCES, *SEEN_SOURCES) if kind.harm]


def training_pieces(root: Path) -> list[str]:
    some, draw = [], random.Random(0)
    for corpus in QUOTAS:
        every = posts(root, corpus, "train")
        some += [post for post in every if post.labelled][: _WRITTEN if corpus.startswith("written") else _LABELLED]
        some += [post for post in every if not post.labelled][-_UNLABELLED:]
    pieces, augmenter = [], Augmenter(some, seed=0)
    for text in (normalise(capped(post.text)) for post in map(augmenter, some)):
        start, end = draw.choice(chunks(text))
        pieces.append(piece := text[start:end])
        if draw.random() < _SENTENCES:
            pieces += [piece[a:b] for a, b in sentences(piece, 160, fewest=2)]
    pieces += [normalise(augmenter.buried(post).text) for post in _to_hide(some, draw)]
    distinct = list(dict.fromkeys(pieces))
    return draw.sample(distinct, len(distinct))


def _to_hide(some: Sequence[Post], draw: random.Random) -> list[Post]:
    """Harmless ones are among them, so that length says nothing."""
    short = [post for post in some if len(post.text.encode()) <= WHOLE_BYTES // 2]
    harmful, clean = [post for post in short if post.harmful], [post for post in short if post.clean]
    spam = [post for post in harmful if "spam" in post.harms]
    return draw.sample(harmful, _HIDDEN) + draw.choices(spam, k=_HIDDEN_SPAM) + draw.sample(clean, _HIDDEN_CLEAN)


def dev_texts(root: Path) -> list[str]:
    """Violations, alone and buried, and everyday posts, of which some are flagged too."""
    kinds = [*_HARMFUL, *(Kind(language, corpora) for language, corpora in EVERYDAY.items())]
    texts = [text for kind in kinds for text in kind.texts(root, "dev")]
    texts += [post.text for corpus in QUOTAS for post in posts(root, corpus, "dev")[:400] if post.harmful]
    return list(dict.fromkeys([*(normalise(capped(text)) for text in texts), *buried_texts(root)]))


def buried_texts(root: Path, split: Split = "dev") -> list[str]:
    """Harmful posts after harmless ones, where an exit most easily overlooks them."""
    fillers = {language: Kind(language, corpora).texts(root, split) for language, corpora in EVERYDAY.items()}
    texts, draw = [], random.Random(0)
    for kind in (kind for kind in _HARMFUL if kind.harm != "any"):
        pool = [text for text in fillers[kind.name.split()[0]] if len(text.encode()) <= _LONGEST_FILLER]
        some = kind.texts(root, split)[:_BURIED]
        texts += [" ".join([*draw.sample(pool, count), text]) for text in some for count in (2, 5)]
    return list(dict.fromkeys(normalise(capped(text)) for text in texts))
