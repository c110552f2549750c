"""Which characters of a text led the decoder to a label."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats, spread
from textsift.models.device import upload
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.gpu.memory import TokenBudget
from textsift.models.labels.decoder import Decoder, Memory
from textsift.models.labels.passages import Reading, groups_of
from textsift.models.text.normalise import Span


class Decoding(Protocol):
    """What it takes of a label model."""

    decoder: Decoder
    decoded: int

    @property
    def device(self) -> torch.device: ...

    @property
    def budget(self) -> TokenBudget: ...

    def readings(self, batch: Batch) -> list[Reading]: ...

    def remember(self, passages: Packed) -> Memory: ...

    def word_spans(self, text: str) -> list[Span]: ...


def attention_weights(model: Decoding, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
    """Cross-attention, averaged over heads and layers, at the step that writes the label."""
    copies: dict[str, list[int]] = {}  # a text comes once for each of its labels, and is searched once
    for row, text in enumerate(batch.texts):
        copies.setdefault(text, []).append(row)
    groups = list(copies.values())
    result = [np.zeros(len(text), np.float32) for text in batch.texts]
    for reading in model.readings(batch.take([rows[0] for rows in groups])):
        for turn in range(max(map(len, groups))):
            rows = [groups[i][turn % len(groups[i])] for i in reading.rows.tolist()]
            attended = _attended(model, reading, torch.tensor(labels)[rows], encoder)
            for row, weights in zip(rows, attended, strict=True):
                np.maximum(result[row], weights, out=result[row])
    return result


def _attended(model: Decoding, reading: Reading, labels: Tensor, encoder: Encoder | None) -> list[Floats]:
    batch, passages = reading.batch, reading.passages.tokens
    wanted = labels[reading.passages.owners].to(model.device)
    strength = reading.logits.sigmoid().gather(1, wanted[:, None])
    # The step's inputs: the start, then the more frequent labels of the best sequence.
    order = torch.arange(model.decoded, device=model.device)
    before = reading.best & (order < wanted[:, None])
    steps = before.sum(1)
    sequences = torch.where(before, order, model.decoded).sort(1).values[:, : int(steps.max())]
    sequences = nn.functional.pad(sequences, (1, 0), value=model.decoded)
    weights: dict[int, Tensor] = {}
    for group in groups_of(passages, model.budget.tokens):
        rows, memory = upload(group, model.device), model.remember(passages.take(group))
        watched: list[Tensor] = []
        model.decoder(sequences[rows], memory, watched)
        attention = torch.stack(watched).mean(0)[torch.arange(len(rows)), steps[rows]] * strength[rows]
        weights.update(zip(group.tolist(), attention, strict=True))
    by_passage = [weights[row][:length] for row, length in enumerate(passages.lengths.tolist())]
    if encoder is not None:
        return batch.character_weights(torch.cat(by_passage), encoder)
    result = [np.zeros(len(text), np.float32) for text in batch.texts]
    for characters, text, attention in zip(result, batch.texts, by_passage, strict=True):
        spread(characters, model.word_spans(text), attention[1:].tolist())
    return result
