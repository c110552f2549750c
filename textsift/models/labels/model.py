"""The multi-label model: a Transformer that generates the sequence of labels (Zhi, Zhong, Wang, He and Shi)."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats, spread
from textsift.models.encoder.encoder import Encoder, Packed, plan_batches
from textsift.models.encoder.network import padding
from textsift.models.labels.attention import Placement, Positions
from textsift.models.labels.decoder import Decoder, Memory
from textsift.models.labels.readers import GruReader, StateReader, TransformerReader
from textsift.models.labels.search import Found, beam_search
from textsift.models.model import Flags, Model, Options, Prediction
from textsift.models.text.normalise import Span
from textsift.models.text.words import word_spans

START_WORD, UNKNOWN_WORD = 0, 1
MOST_TOKENS = 1024  # in one passage
_SEARCH_TOKENS = {"cpu": 4096, "cuda": 65_536}


class LabelsOptions(Options):
    reader: Literal["pretrained", "transformer", "gru"] = Field("pretrained", description="what reads the text")
    width: int = Field(192, ge=2, description="of word vectors and of every layer")
    heads: int = Field(6, ge=0, description="any number; 0 for the paper's 10 on long texts and 5 on short ones")
    layers: int = Field(2, ge=1)
    positions: Placement = Field("inside", description="sinusoids inside attention, learned ones there, or outside")
    words: int = Field(0, ge=0, lt=MOST_TOKENS, description="read from scratch; 0 for 400 of long texts, 120 of short")
    passage: int = Field(0, ge=0, description="chunks read together; 0 for as many as most training rows have")
    beam: int = Field(4, ge=1)
    decision: Literal["thresholds", "sequence"] = Field("thresholds", description="or the search's best sequence")
    most_labels: int = Field(0, ge=0, description="in one sequence; 0 for the most of any training row")
    at_least_one: bool | None = Field(None, description="label for each text; by default, if each training row has")
    epochs: int = Field(0, ge=0, description="0 for about 2,400 steps, in 4 to 20 epochs")
    rate: float = Field(0.0, ge=0, description="Adam's; 0 for 0.001, or twice that with more than 6 epochs")
    schedule: Literal["cycle", "decay"] = Field("cycle", description="up then down, or times 0.9 each epoch")
    dropout: float | None = Field(None, ge=0, lt=1, description="by default 0.1, or twice that likewise")

    @property
    def reads_encoder(self) -> bool:
        return self.reader == "pretrained"


PAPER = {
    "reader": "transformer",
    "width": 300,
    "heads": 0,
    "decision": "sequence",
    "epochs": 20,
    "rate": 3e-4,
    "schedule": "decay",
    "dropout": 0.1,
}


class LabelsModel(Model):
    """Its labels are in order of frequency, which is the order of a sequence."""

    kind = "labels"
    options_type = LabelsOptions
    options: LabelsOptions

    def __init__(self, options: LabelsOptions, labels: Sequence[str], vocabulary: Sequence[str], width: int) -> None:
        super().__init__(options, labels, vocabulary)
        o, dropout = options, options.dropout or 0.0
        self._ids = {word: i for i, word in enumerate(vocabulary, 2)}
        places = o.words + 1 if o.words else MOST_TOKENS
        self.reader: nn.Module
        if o.reader == "pretrained":
            self.reader = StateReader(width, o.width, dropout)
        elif o.reader == "gru":
            self.reader = GruReader(len(vocabulary) + 2, o.width, o.layers, dropout)
        else:
            own = Positions(o.positions, places, o.width)
            self.reader = TransformerReader(len(vocabulary) + 2, o.width, o.heads, o.layers, dropout, own)
        tokens, steps = (Positions(o.positions, count, o.width) for count in (places, len(labels) + 1))
        self.decoder = Decoder(len(labels), o.width, o.heads, o.layers, dropout, tokens, steps)

    def _word_spans(self, text: str) -> list[Span]:
        return word_spans(text)[: self.options.words]

    def passages(self, batch: Batch) -> tuple[Packed, Tensor]:
        """What the decoder reads at one time, as states or word ids, and the text that each passage belongs to.

        A long text is read in passages as long as the training rows were, and has the labels of them all.
        """
        if not self.options.reads_encoder:
            rows = [
                [START_WORD, *(self._ids.get(text[a:b], UNKNOWN_WORD) for a, b in self._word_spans(text))]
                for text in batch.texts
            ]
            ids = torch.tensor([word for row in rows for word in row], device=self.device)
            return Packed(ids, torch.tensor([len(row) for row in rows])), torch.arange(len(batch))
        lengths: list[int] = []
        owners: list[int] = []
        joined = 0
        for owner, length in zip(batch.owners.tolist(), batch.states.lengths.tolist(), strict=True):
            if owners and owners[-1] == owner and joined < self.options.passage and lengths[-1] + length <= MOST_TOKENS:
                lengths[-1] += length
                joined += 1
            else:
                lengths.append(length)
                owners.append(owner)
                joined = 1
        return Packed(batch.states.values, torch.tensor(lengths)), torch.tensor(owners)

    def remember(self, passages: Packed) -> Memory:
        index, mask = (part.to(self.device) for part in padding(passages.lengths))
        padded = passages.values.to(self.device).index_select(0, index.flatten()).unflatten(0, index.shape)
        return self.decoder.remember(self.reader(padded, mask), mask)

    def _groups(self, passages: Packed) -> Iterator[tuple[Tensor, Memory]]:
        for group in plan_batches(passages.lengths.tolist(), _SEARCH_TOKENS[self.device.type]):
            rows = torch.tensor(group)
            yield rows, self.remember(passages.take(rows))

    def _search(self, passages: Packed) -> Found:
        size = (len(passages.lengths), len(self.labels))
        found = Found(torch.zeros(size, dtype=torch.bool, device=self.device), torch.zeros(size, device=self.device))
        for rows, memory in self._groups(passages):
            part = beam_search(self.decoder.step, memory, size[1], self.options.beam, self.options.most_labels)
            found.best[rows], found.marginals[rows] = part.best, part.marginals
        return found

    def _read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[texts, labels] logits, and the labels of the best sequences."""
        passages, owners = self.passages(batch)
        found = self._search(passages)
        both = torch.stack([found.marginals, found.best.float()], 1)
        index = owners.to(self.device)[:, None, None].expand_as(both)
        marginals, best = both.new_zeros(len(batch), *both.shape[1:]).scatter_reduce(0, index, both, "amax").unbind(1)
        return marginals.logit(1e-6), best.bool()

    def logits(self, batch: Batch) -> Tensor:
        return self._read(batch)[0]

    def probabilities(self, logits: Tensor) -> Floats:
        return (logits * self.scale + self.shift).sigmoid().cpu().numpy()

    def choose(self, scores: Floats) -> Flags:
        chosen = self.reached(scores, default=0.5)
        if self.options.at_least_one:
            empty = np.flatnonzero(~chosen.any(1))
            chosen[empty, scores[empty].argmax(1)] = True
        return chosen

    @torch.no_grad()
    def predict(self, batch: Batch) -> Prediction:
        logits, best = self._read(batch)
        scores = self.probabilities(logits)
        return Prediction(scores, best.cpu().numpy() if self.options.decision == "sequence" else self.choose(scores))

    @torch.no_grad()
    def weigh(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """Cross-attention, averaged over heads and layers, at the step that writes the label."""
        passages, owners = self.passages(batch)
        found = self._search(passages)
        wanted = torch.tensor(labels, device=self.device)[owners]
        strength = found.marginals.gather(1, wanted[:, None])
        # The step's inputs: the start, then the more frequent labels of the best sequence.
        order = torch.arange(len(self.labels), device=self.device)
        before = found.best & (order < wanted[:, None])
        steps = before.sum(1)
        sequences = torch.where(before, order, len(self.labels)).sort(1).values[:, : int(steps.max())]
        sequences = nn.functional.pad(sequences, (1, 0), value=len(self.labels))
        weights: dict[int, Tensor] = {}
        for rows, memory in self._groups(passages):
            watched: list[Tensor] = []
            self.decoder(sequences[rows], memory, watched)
            attention = torch.stack(watched).mean(0)[torch.arange(len(rows)), steps[rows]] * strength[rows]
            weights.update(zip(rows.tolist(), attention, strict=True))
        by_passage = [weights[row][:length] for row, length in enumerate(passages.lengths.tolist())]
        if encoder is not None:
            return batch.character_weights(torch.cat(by_passage), encoder)
        result = [np.zeros(len(text), np.float32) for text in batch.texts]
        for characters, text, attention in zip(result, batch.texts, by_passage, strict=True):
            spread(characters, self._word_spans(text), attention[1:].tolist())
        return result
