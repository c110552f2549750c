"""Draws training posts from all the corpora, each by its quota."""

from collections.abc import Collection
from pathlib import Path

from starters.augmentation import Augmenter
from starters.sources import MIXTURE, Post, draw, posts
from textsift.models.text.pieces import WHOLE_BYTES

# The others have short posts enough, and a long one costs as much as ten.
_KEEP_LONG = ("written-en", "written-zh", "openai-en", "diasafety-en", "email-zh", "smishx-en")
_LONG_SHARE = 8  # one in so many of the others' long posts is kept


def mixture(root: Path, corpora: Collection[str], epoch: int, size: float = 1.0) -> list[Post]:
    """One epoch's posts, augmented. `size` scales every quota."""
    drawn = []
    for corpus in corpora:
        quota = MIXTURE[corpus]
        pool = [
            post
            for i, post in enumerate(posts(root, corpus, "train"))
            if corpus in _KEEP_LONG or len(post.text.encode()) <= WHOLE_BYTES or i % _LONG_SHARE == 0
        ]
        drawn += draw([post for post in pool if post.harmful], round(quota.harmful * size), epoch / size)
        drawn += draw([post for post in pool if not post.harmful], round(quota.others * size), epoch / size)
    return list(map(Augmenter(drawn, seed=epoch), drawn))
