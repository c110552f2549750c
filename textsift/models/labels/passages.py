"""What the label model reads at one time: a run of a text's chunks, or one of its sentences."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

import torch
from torch import Tensor

from textsift.models.batch import Batch
from textsift.models.encoder.encoder import Packed, plan_batches
from textsift.models.text.normalise import Span
from textsift.models.text.pieces import sentences

MOST_TOKENS = 1024  # in one passage
_SENTENCE_BYTES = 160

Sentences = dict[int, list[Span]]  # by the row of their text


@dataclass(frozen=True)
class Passages:
    """The parts of a batch's texts that the decoder reads one at a time."""

    tokens: Packed  # the encoder's states, or word ids
    places: Sequence[tuple[int, Span]]  # for each, the row of its text and its span there

    @property
    def owners(self) -> Tensor:
        return torch.tensor([owner for owner, _ in self.places])


def joined(batch: Batch, most: int) -> Passages:
    """Runs of up to `most` pieces of one text."""
    lengths: list[int] = []
    places: list[tuple[int, Span]] = []
    count = 0
    pieces = ((owner, span) for owner, row in enumerate(batch.spans) for span in row)
    for (owner, span), length in zip(pieces, batch.states.lengths.tolist(), strict=True):
        if places and places[-1][0] == owner and count < most and lengths[-1] + length <= MOST_TOKENS:
            lengths[-1] += length
            places[-1] = (owner, (places[-1][1][0], span[1]))
            count += 1
        else:
            lengths.append(length)
            places.append((owner, span))
            count = 1
    return Passages(Packed(batch.states.values, torch.tensor(lengths)), places)


def hidden_sentences(texts: Sequence[str], fewest: int) -> Sentences:
    """For the texts that are long enough to hide one."""
    return {row: spans for row, text in enumerate(texts) if (spans := sentences(text, _SENTENCE_BYTES, fewest))}


def touching(
    texts: Sequence[str], spans: Mapping[int, Sequence[Span]], places: Iterable[tuple[int, Span]]
) -> Sentences:
    """Those of the spans that overlap one of the places. A sentence that a text repeats comes once."""
    found: dict[int, dict[str, Span]] = {}
    for row, (start, end) in places:
        some = spans.get(row, ())
        for a, b in some[bisect_right(some, start, key=itemgetter(1)) : bisect_left(some, end, key=itemgetter(0))]:
            found.setdefault(row, {}).setdefault(texts[row][a:b], (a, b))
    return {row: list(distinct.values()) for row, distinct in found.items()}


@dataclass(frozen=True)
class Reading:
    """One reading of some texts of a batch."""

    rows: Tensor  # [texts] in the batch
    batch: Batch
    passages: Passages
    best: Tensor  # [passages, labels] the labels of the best sequence
    logits: Tensor  # [passages, labels]


def groups_of(passages: Packed, budget: int) -> Iterator[Tensor]:
    """The rows of each group of passages that, padded, comes to `budget` tokens at most."""
    return map(torch.tensor, plan_batches(passages.lengths.tolist(), budget, padded=True))
