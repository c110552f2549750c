"""The multi-label model: a Transformer that generates the sequence of labels (Zhi, Zhong, Wang, He and Shi).

By default a linear model of n-grams has a say too, since many labels hang on one word that the encoder blurs.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats, has_chinese
from textsift.models.continued.probe import Probe
from textsift.models.continued.specialist import UNKNOWN_LOGIT, Specialists
from textsift.models.device import upload
from textsift.models.encoder.encoder import Encoder, Packed, ranges
from textsift.models.encoder.network import padding, places_of
from textsift.models.gpu.memory import TokenBudget
from textsift.models.gpu.self_check import SelfCheck
from textsift.models.labelled.exit import staying
from textsift.models.labels.attention import Positions
from textsift.models.labels.attribution import attention_weights
from textsift.models.labels.decoder import Decoder, Memory
from textsift.models.labels.options import LabelsOptions
from textsift.models.labels.passages import (
    MOST_TOKENS,
    Passages,
    Reading,
    Sentences,
    groups_of,
    hidden_sentences,
    joined,
    touching,
)
from textsift.models.labels.readers import GruReader, StateReader, TransformerReader
from textsift.models.labels.search import Found
from textsift.models.labels.searcher import Searcher
from textsift.models.lexicon import NgramModel
from textsift.models.model import Flags, Prediction
from textsift.models.results import is_grave
from textsift.models.text.ngrams import NgramCounter
from textsift.models.text.normalise import Span
from textsift.models.text.pieces import is_short
from textsift.models.text.words import word_spans

START_WORD, UNKNOWN_WORD = 0, 1
_SEARCH_TOKENS = {"cpu": 8192, "cuda": 65_536}  # in one group of passages, with any padding
_SUSPICIOUS = -4.0  # the logit from which a chunk's sentences are read again, each alone


class LabelsModel(NgramModel):
    """Gives a text any number of labels. They are kept in order of frequency, which is their order in a sequence.

    bundle = loader.open("starter:labels")
    batch = Engine({"labels": bundle}).batches({"labels": ["nobody asked you, idiot"]})["labels"]
    bundle.model.predict(batch).scores  # [1, labels]
    """

    kind = "labels"
    options_type = LabelsOptions
    waits_for_device = True  # to stop its search early
    reads_tokens = True
    options: LabelsOptions
    linear: Tensor  # [n-grams, labels]
    intercepts: Tensor
    blend: Tensor  # the weights of the decoder's logit and of the linear margin, and a constant

    def __init__(self, options: LabelsOptions, labels: Sequence[str], vocabulary: Sequence[str], width: int) -> None:
        super().__init__(options, labels, vocabulary)
        o, dropout = options, options.dropout or 0.0
        self.original = len(labels) - sum(one.added for one in o.specialists)  # how many labels no specialist added
        self.decoded = self.original - (o.probe.added if o.probe else 0)  # how many of the labels the decoder knows
        self.probe = Probe(o.probe, self.original, width) if o.probe else None
        self.specialists = Specialists(o.specialists, width, multi_label=True)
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
        tokens, steps = (Positions(o.positions, count, o.width) for count in (places, self.decoded + 1))
        self.decoder = Decoder(self.decoded, o.width, o.heads, o.layers, dropout, tokens, steps)
        self._searcher: Searcher | None = None  # kept only while the model serves
        self._budgets = {kind: TokenBudget("the label search", most) for kind, most in _SEARCH_TOKENS.items()}
        if o.ngrams:
            self.make_room_for_ngrams(o.ngrams)
            self.register_buffer("linear", torch.zeros(o.ngrams, self.decoded))
            self.register_buffer("intercepts", torch.zeros(self.decoded))
            self.register_buffer("blend", torch.tensor([1.0, 0.0, 0.0]))

    @property
    def budget(self) -> TokenBudget:
        return self._budgets[self.device.type]

    def prepare_to_serve(self, self_check: SelfCheck) -> None:
        super().prepare_to_serve(self_check)
        self._searcher = self._new_searcher()
        if self.device.type == "cuda":
            self._searcher.record_graphs(self_check)

    def _new_searcher(self) -> Searcher:
        return Searcher(self.decoder, self.options.beam, self.options.most_labels, self.options.floor)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._searcher = None
        return super().train(mode)

    def word_spans(self, text: str) -> list[Span]:
        return word_spans(text)[: self.options.words]

    def passages(self, batch: Batch) -> Passages:
        """A long text is read in passages as long as the training rows were, and has the labels of them all."""
        if self.options.reads_encoder:
            return joined(batch, self.options.passage)
        rows = [
            [START_WORD, *(self._ids.get(text[a:b], UNKNOWN_WORD) for a, b in self.word_spans(text))]
            for text in batch.texts
        ]
        ids = torch.tensor([word for row in rows for word in row], device=self.device)
        places = [(row, (0, len(text))) for row, text in enumerate(batch.texts)]
        return Passages(Packed(ids, torch.tensor([len(row) for row in rows])), places)

    def remember(self, passages: Packed) -> Memory:
        index, mask = (upload(part, self.device) for part in padding(passages.lengths))
        values = upload(passages.values, self.device)
        if self.options.reads_encoder:
            places = upload(places_of(passages.lengths), self.device)
            return self.decoder.remember_packed(self.reader(values, mask), places, index, mask)
        return self.decoder.remember(self.reader(values[index], mask), mask)

    def _states(self, passages: Packed, budget: int) -> Packed:
        """What the reader makes of each token."""
        values = upload(passages.values, self.device)
        if self.options.reads_encoder:  # it reads each token by itself
            parts = [self.reader(part, None) for part in values.split(budget)]
            return Packed(torch.cat(parts) if len(parts) > 1 else parts[0], passages.lengths)
        states = torch.empty(len(values), self.options.width, device=self.device)
        for rows in groups_of(passages, budget):
            index, mask = padding(passages.lengths[rows])
            places, real = ranges(passages.starts[rows], passages.lengths[rows]), mask.flatten().nonzero()[:, 0]
            index, mask, places, real = (upload(part, self.device) for part in (places[index], mask, places, real))
            states[places] = self.reader(values[index], mask).flatten(0, 1)[real]
        return Packed(states, passages.lengths)

    @torch.inference_mode()
    def _search(self, passages: Packed) -> Found:
        searcher = self._searcher or self._new_searcher()
        return self.budget.run(lambda tokens: searcher.search(self._states(passages, tokens), tokens))

    def wording(self, pieces: Sequence[str], counter: NgramCounter | None = None) -> Tensor:
        """[pieces, labels] the linear model's margins."""
        return self.bags(pieces, counter).times(self.linear) + self.intercepts

    def _read_once(self, rows: Tensor, batch: Batch, parts: Tensor | None = None) -> Reading:
        """If the batch's pieces are some of its texts' sentences, `parts` is how many each text has in all."""
        passages = self.passages(batch)
        # Before the search, which waits for the device: until then, the host's work costs no time.
        texts = [batch.texts[row][start:end] for row, (start, end) in passages.places]
        margins = self.wording(texts, batch.counter) if self.options.ngrams else None
        found = self._search(passages.tokens)
        logits = found.marginals.logit(1e-6)
        if margins is not None:
            logits = self.blend[2].addcmul(self.blend[0], logits).addcmul(self.blend[1], margins)
        if self.options.chinese_shift:
            short = torch.tensor([is_short(text) for text in batch.texts])[passages.owners]
            logits = logits + upload(self.options.chinese_shift * (has_chinese(texts) & short)[:, None], self.device)
        if parts is not None:
            logits = logits - self._penalties(parts[passages.owners], self.options.doubt)
        elif self.options.length_penalty and len(logits) > len(batch):
            logits = logits - self._penalties(passages.owners.bincount()[passages.owners])
        return Reading(rows, batch, passages, found.best, logits)

    def _penalties(self, parts: Tensor, doubt: float = 0.0) -> Tensor:
        """[passages, 1] for the logits of passages whose texts have so many parts."""
        return upload(doubt + (self.options.length_penalty or 0.0) * parts.log2()[:, None], self.device)

    def readings(self, batch: Batch) -> list[Reading]:
        """All passages; then, where one raised any suspicion, its sentences, as the rest may outweigh a bad one."""
        first = self._read_once(torch.arange(len(batch)), batch)
        if self.options.sentences and (spans := hidden_sentences(batch.texts, self.options.fewest_sentences)):
            scale, shift = self.scale[: self.decoded], self.shift[: self.decoded]
            suspicious = shift.addcmul(first.logits, scale).amax(1) >= _SUSPICIOUS
            closer = touching(batch.texts, spans, compress(first.passages.places, suspicious.tolist()))
            if closer := self._in_doubt(batch, closer, spans):
                parts = torch.tensor([len(spans[row]) for row in closer])
                return [first, self._read_once(torch.tensor(list(closer)), batch.recut(closer), parts)]
        return [first]

    def _in_doubt(self, batch: Batch, spans: Sentences, every: Sentences) -> Sentences:
        """Those of the sentences that the exits do not find harmless, with the penalty that they would get.

        A grave label must clear them without it, as a margin of safety.
        """
        if not self.exits or not spans:
            return spans
        places, kept = [(row, span) for row, some in spans.items() for span in some], defaultdict(list)
        penalties = self._penalties(torch.tensor([len(every[row]) for row, _ in places]), self.options.doubt)
        weights = self.scale * upload(torch.tensor([not is_grave(label) for label in self.labels]), self.device)
        for place in staying(self.piece_guesses(batch.recut(spans), penalties * weights)):
            kept[places[place][0]].append(places[place][1])
        return kept

    def _read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[texts, labels] logits, and the labels of the best sequences."""
        if self.probe is None and not self.options.specialists:
            return self._decode(batch)
        logits, best = self._decode(batch)
        if self.probe:
            logits = nn.functional.pad(logits, (0, self.original - self.decoded)) + self.probe(batch)
        logits = nn.functional.pad(logits, (0, len(self.labels) - self.original), value=UNKNOWN_LOGIT)
        best = nn.functional.pad(best, (0, len(self.labels) - self.decoded))
        return self.specialists(logits, batch, self.scale, self.shift), best

    def _decode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The same without the probe and the specialists, for the decoder's labels."""
        readings = self.readings(batch)
        if len(readings) == 1 and len(readings[0].logits) == len(batch):  # each text is one passage
            return readings[0].logits, readings[0].best
        both = torch.cat([torch.stack([reading.logits, reading.best], 1) for reading in readings])
        owners = upload(torch.cat([reading.rows[reading.passages.owners] for reading in readings]), self.device)
        greatest = both.new_full((len(batch), *both.shape[1:]), -torch.inf)
        greatest = greatest.scatter_reduce(0, owners[:, None, None].expand_as(both), both, "amax")
        return greatest[:, 0], greatest[:, 1].bool()

    def logits(self, batch: Batch) -> Tensor:
        return self._read(batch)[0]

    def calibrated(self, logits: Tensor) -> Tensor:
        return self.shift.addcmul(logits, self.scale).sigmoid()

    def choose(self, scores: Floats) -> Flags:
        chosen = self.reached(scores, default=0.5)
        if self.options.probe:
            self.options.probe.choose_likeliest(scores[:, : self.original], chosen[:, : self.original])
        for specialist in self.options.specialists:
            specialist.choose_likeliest(scores, chosen)
        if self.options.at_least_one:
            empty = np.flatnonzero(~chosen.any(1))
            chosen[empty, scores[empty].argmax(1)] = True
        return chosen

    def whole_answer(self, batch: Batch) -> Tensor:
        logits, best = self._read(batch)
        return torch.cat([self.calibrated(logits), best], 1)

    def early_answer(self, logits: Tensor) -> Tensor:
        return torch.cat([logits.sigmoid(), torch.zeros_like(logits)], 1)

    def answer(self, batch: Batch) -> Tensor:
        answer = super().answer(batch)
        if all(batch.texts) or self.options.at_least_one:
            return answer
        # No training row is blank, so what the network makes of one is noise.
        return answer * upload(torch.tensor([bool(text) for text in batch.texts]), self.device)[:, None]

    def prediction(self, answer: Floats) -> Prediction:
        scores, best = np.hsplit(answer, 2)
        return Prediction(scores, best > 0 if self.options.decision == "sequence" else self.choose(scores))

    @torch.no_grad()
    def attribute(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        return self.specialists.attribute(batch, labels, encoder, self._attribute)

    def _attribute(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """The decoder explains its own labels, and the probe those that it added."""
        weights: dict[int, Floats] = {}
        if rows := [row for row, label in enumerate(labels) if label < self.decoded]:
            weights.update(
                zip(rows, attention_weights(self, batch.take(rows), [labels[r] for r in rows], encoder), strict=True)
            )
        if self.probe and (rows := [row for row in range(len(labels)) if row not in weights]):
            pulls = self.probe.attribute(batch.take(rows), [labels[row] for row in rows], encoder)
            weights.update(zip(rows, pulls, strict=True))
        return [weights[row] for row in range(len(labels))]
