"""Posts as token ids, in micro-batches that need little padding."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from starters.sources import Post
from textsift.models.encoder.tokenizer import Tokenizer
from textsift.models.text.normalise import normalise
from textsift.models.text.pieces import chunks

_TOKENS = 768  # in a micro-batch
_MOST_PIECES = 8  # of one post


@dataclass(frozen=True)
class Item:
    post: Post
    pieces: list[list[int]]

    @property
    def padded_length(self) -> int:
        longest = max(map(len, self.pieces))
        return longest + -longest % (2 if longest < 32 else 4 if longest < 64 else 8)


def items_of(posts: Sequence[Post], tokenizer: Tokenizer) -> list[Item]:
    texts = (normalise(post.text) for post in posts)
    cut = ([text[start:end] for start, end in chunks(text)[:_MOST_PIECES]] for text in texts)
    return [Item(post, tokenizer.ids(pieces)) for post, pieces in zip(posts, cut, strict=True)]


def micro_batches(items: Sequence[Item]) -> list[list[Item]]:
    """Posts of one length and one number of pieces."""
    groups = defaultdict(list)
    for item in items:
        groups[len(item.pieces), item.padded_length].append(item)
    sized = ((group, max(1, _TOKENS // (pieces * length))) for (pieces, length), group in groups.items())
    return [group[start : start + size] for group, size in sized for start in range(0, len(group), size)]


def padded(batch: Sequence[Item], device: torch.device) -> tuple[Tensor, Tensor]:
    """[pieces, tokens] ids, and a mask of the real ones."""
    pieces, length = [piece for item in batch for piece in item.pieces], batch[0].padded_length
    ids = torch.tensor([piece + [-1] * (length - len(piece)) for piece in pieces], device=device)
    return ids.clamp(0), ids >= 0
