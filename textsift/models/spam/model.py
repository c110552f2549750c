"""The spam filter: B-Features into a back-propagation network of sigmoid layers (Fang, Yu and Dong).

The paper joins the vectors of a text's first L lines. The default reads all of a text instead, in several views: the
whole and each chunk from their vectors and hashed n-grams, and each sentence or two, or a window of words, from
their n-grams alone. The most suspicious view decides.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats, has_chinese, spread
from textsift.models.continued.specialist import Specialist, Specialists
from textsift.models.device import upload
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.lexicon import Bags, NgramModel
from textsift.models.model import Flags
from textsift.models.spam.options import SpamOptions
from textsift.models.spam.windows import worst_windows
from textsift.models.text.ngrams import BITS, NgramCounter
from textsift.models.text.normalise import Span
from textsift.models.text.pieces import sentences

# A penalty is subtracted from the spam logit of each part of a text, since among many parts one will look suspicious
# by chance. The option that holds it is called `doubt`.
LEAST_PENALTY = 1.5
# A whole text of more than `_USUAL_CHUNKS` chunks gets this penalty for each doubling of its length.
_LENGTH_PENALTY = 3.0
_USUAL_CHUNKS = 12
_SENTENCE_BYTES = 128
_WINDOWED_BYTES = 160  # in a text that gets a window
_WINDOW_PENALTY = 1.4  # on top of a part's, since a window is the worst of far more
_SUSPICIOUS = -3.0  # the spam logit, in any view of a text, from which its sentences are read again
_SETTLED = 0.9  # a whole text with this score hides nothing, so its sentences are left out
# Honest texts hold links and phone numbers too, so a part must have this many bytes of words besides.
_FEWEST_WORD_BYTES = 18
_NOT_WORDS = re.compile(r"http|[\W\d]+")


@dataclass(frozen=True)
class Views:
    """Each whole text, and then the parts of the long ones."""

    texts: list[str]
    starts: list[int]  # in the whole text
    owners: Tensor  # [views]
    table: Tensor  # [vectors, inputs], the last of them the zeros that all sentences share
    rows: Tensor  # [views] in the table
    windows: Tensor  # [views] whether each is one

    @property
    def vectors(self) -> Tensor:
        return self.table[upload(self.rows, self.table.device)]


class SpamModel(NgramModel):
    """Gives a text one label. With `ham` and `spam`, the text gets the highest spam logit of all its views.

    bundle = loader.open("starter:spam")
    batch = Engine({"spam": bundle}).batches({"spam": ["claim your prize now"]})["spam"]
    bundle.model.predict(batch).scores  # [1, 2], for ham and spam
    """

    kind = "spam"
    options_type = SpamOptions
    options: SpamOptions
    centre: Tensor
    spread: Tensor

    def __init__(self, options: SpamOptions, labels: Sequence[str], vocabulary: Sequence[str], width: int) -> None:
        super().__init__(options, labels, vocabulary)
        inputs = width * (options.lines if options.reading == "lines" else 1)
        hidden = options.width or round((inputs + len(labels)) ** 0.5) + options.spare
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.make_room_for_ngrams(options.ngrams)
        self.dense = nn.Linear(inputs, hidden)
        self.sparse = nn.Parameter(torch.zeros(options.ngrams, hidden))
        sizes = [hidden] * options.layers + [len(labels)]
        self.upper = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.specialists = Specialists(options.specialists, width)
        self.part_specialists = Specialists(options.part_specialists, width)

    @property
    def binary(self) -> bool:
        return self.labels == ["ham", "spam"]

    @property
    def max_pools(self) -> bool:
        """Whether a text takes the highest spam logit among its parts. That needs a label that is the bad one."""
        return self.options.reading == "chunks" and self.binary

    def forward(self, vectors: Tensor, bags: Bags) -> Tensor:
        """[views, inputs] and their n-grams to [views, labels] logits."""
        x: Tensor = self.dense(vectors)
        if self.options.ngrams:
            x = x + bags.times(self.sparse)
        for layer in self.upper:
            x = layer(2 * x.sigmoid() - 1)  # centred, which only shifts the next layer's weights and biases
        return x

    def inputs(self, batch: Batch) -> Tensor:
        """[texts, inputs] the dense input for each whole text."""
        if self.options.reading == "chunks":
            return self.standardised(batch.vectors)
        means = self.standardised(batch.states.means)
        slots = means.new_zeros(len(batch), self.options.lines, means.shape[1])
        line = torch.arange(len(means)) - batch.firsts[batch.owners]
        slots[batch.owners, line] = means
        return slots.flatten(1)

    def standardised(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) / self.spread

    def views(self, batch: Batch) -> Views:
        spans = [(owner, 0, len(text)) for owner, text in enumerate(batch.texts)]
        vectors = [self.inputs(batch)]
        if self.max_pools and len(batch.owners) > len(batch):
            spans += [(owner, *span) for owner, row in enumerate(batch.spans) if len(row) > 1 for span in row]
            rows = upload((batch.counts[batch.owners] > 1).nonzero()[:, 0], self.device)
            vectors.append(self.standardised(batch.states.means[rows]))
        table = torch.cat([*vectors, torch.zeros_like(vectors[0][:1])])
        windows = []
        if self.max_pools and self.options.ngrams:
            runs = (_sentence_runs(text, self.options.fewest_sentences) for text in batch.texts)
            spans += [(owner, *span) for owner, some in enumerate(runs) for span in some]
            windows = self._windows(batch.texts) if self.options.window else []
        spans += windows
        texts = [batch.texts[owner][start:end] for owner, start, end in spans]
        kept = [i for i, text in enumerate(texts) if i < len(batch) or _has_words(text)]
        owners, starts, _ = zip(*(spans[i] for i in kept), strict=True)
        places = torch.tensor(kept)
        rows, is_window = places.clamp(max=len(table) - 1), places >= len(spans) - len(windows)
        return Views([texts[i] for i in kept], list(starts), torch.tensor(owners), table, rows, is_window)

    @torch.no_grad()
    def _windows(self, texts: Sequence[str]) -> list[tuple[int, int, int]]:
        """The row, start and end of each long text's worst run of words, by the network without its sigmoids."""
        rows = [row for row, text in enumerate(texts) if len(text.encode()) >= _WINDOWED_BYTES]
        if not rows:
            return []
        long, (column_of, _, idf) = [texts[row] for row in rows], self._lookup
        found = self.known_ngrams(long)
        columns = column_of[found.buckets]
        ham, spam = torch.linalg.multi_dot([layer.weight for layer in reversed(self.upper)])
        pulls = (self.sparse[upload(torch.from_numpy(columns), self.device)] @ (spam - ham)).cpu().numpy()
        return [(rows[row], *span) for row, span in worst_windows(long, found, pulls, idf[columns]).items()]

    def _pooled(self, logits: Tensor, views: Views, batch: Batch) -> Tensor:
        if len(logits) == len(batch):
            return logits
        penalty = _WINDOW_PENALTY * views.windows + (
            LEAST_PENALTY if self.options.doubt is None else self.options.doubt
        )
        penalty[: len(batch)] = _LENGTH_PENALTY * (batch.counts / _USUAL_CHUNKS).log2().clamp(0)
        margins = logits[:, 1] - logits[:, 0] - upload(penalty, self.device)
        worst = margins.new_zeros(len(batch)).scatter_reduce(
            0, upload(views.owners, self.device), margins, "amax", include_self=False
        )
        return torch.stack([-worst / 2, worst / 2], 1)

    def _reread(self, logits: Tensor, views: Views, batch: Batch) -> Tensor:
        """The sentences whose n-grams look most like spam get vectors of their own, which confirm or clear them."""
        bare = (views.rows == len(views.table) - 1).nonzero()[:, 0]
        if not self.options.reread or not len(bare) or batch.encode is None:
            return logits
        margins = (logits[:, 1] - logits[:, 0]).cpu()
        # A very long text is not settled, since its own view gets a penalty.
        settled = (self.calibrated(logits[: len(batch)])[:, 1].cpu() >= _SETTLED) & (batch.counts <= _USUAL_CHUNKS)
        idle = bare[settled[views.owners[bare]]]
        logits[upload(idle, self.device)] = logits[upload(views.owners[idle], self.device)]
        suspects = views.owners[(margins >= _SUSPICIOUS) & ~settled[views.owners]]
        taken: Counter[int] = Counter()
        rows = []
        bare = bare[torch.isin(views.owners[bare], suspects)]
        for row in bare[margins[bare].argsort(descending=True, stable=True)].tolist():
            taken[owner := int(views.owners[row])] += 1
            if taken[owner] <= self.options.reread:
                rows.append(row)
        if rows:
            texts = [views.texts[row] for row in rows]
            logits[rows] = self(self.standardised(batch.encode(texts).means), self.bags(texts, batch.counter))
        return logits

    def logits(self, batch: Batch) -> Tensor:
        """A specialist judges a text whole, unless it is longer than its rows were: then its twin judges each view."""
        views = self.views(batch)
        logits = self._reread(self(views.vectors, self.bags(views.texts, batch.counter)), views, batch)
        if self.options.chinese_shift and self.binary:
            logits[:, 1] += upload(self.options.chinese_shift * has_chinese(views.texts), self.device)
        twins = self.part_specialists.members if self.max_pools else []
        for twin in twins:
            long = torch.tensor([len(text) > twin.options.longest for text in batch.texts])
            if rows := long[views.owners].nonzero()[:, 0].tolist():
                parts = Batch([views.texts[row] for row in rows], [()] * len(rows), counter=batch.counter)
                logits[rows] = self._overruled(twin, logits[rows], parts)
        logits = self._pooled(logits, views, batch)
        for specialist in self.specialists.members:
            longest = specialist.options.longest if twins else np.inf
            if rows := [row for row, text in enumerate(batch.texts) if len(text) <= longest]:
                logits[rows] = self._overruled(specialist, logits[rows], batch.take(rows))
        return logits

    def wording(self, pieces: Sequence[str], counter: NgramCounter | None = None) -> Tensor:
        return self.bags(pieces, counter).times(self.sparse)

    def early_answer(self, logits: Tensor) -> Tensor:
        """Its exit has the one label `spam`."""
        return torch.cat([-logits, logits], 1).sigmoid()

    def _overruled(self, specialist: Specialist, logits: Tensor, batch: Batch) -> Tensor:
        return (specialist.overrule(logits * self.scale + self.shift, batch) - self.shift) / self.scale

    def choose(self, scores: Floats) -> Flags:
        if not self.binary:
            return super().choose(scores)
        spam = self.reached(scores, default=0.5)[:, 1]
        return np.stack([~spam, spam], 1)

    def attribute(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        return self.specialists.attribute(batch, labels, encoder, self._gradients)

    def _gradients(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """Gradient times input, over the n-grams and the tokens."""
        assert encoder is not None
        with torch.enable_grad():
            means = batch.states.means.detach().requires_grad_()
            pooled = Batch(batch.texts, batch.spans, Packed(means, torch.ones(len(means), dtype=torch.long)))
            views = self.views(pooled)
            bags = self.bags(views.texts)
            values = bags.values.values.requires_grad_()
            logits = self._pooled(self(views.vectors, bags), views, batch)
            wanted = (logits - logits.mean(1, keepdim=True))[torch.arange(len(batch)), list(labels)]
            by_mean, by_value = torch.autograd.grad(wanted.sum(), [means, values], materialize_grads=True)
        weights = batch.character_weights(batch.token_pulls(by_mean, self.centre), encoder)
        found = self.known_ngrams(views.texts)
        _, pair, counts = np.unique((found.rows << BITS) | found.buckets, return_inverse=True, return_counts=True)
        pulls = ((by_value * values).detach().numpy() / counts)[pair]
        for view in np.unique(found.rows[pulls != 0]).tolist():
            mine = found.rows == view
            first = found.starts[mine] + views.starts[view]
            spans = list(zip(first.clip(0).tolist(), (first + found.sizes[mine]).tolist(), strict=True))
            spread(weights[int(views.owners[view])], spans, pulls[mine].tolist())
        return weights


def _has_words(part: str) -> bool:
    return len(_NOT_WORDS.sub("", part).encode()) >= _FEWEST_WORD_BYTES


def _sentence_runs(text: str, fewest: int) -> list[Span]:
    """Each sentence of a text that could hide one, and each pair of neighbours."""
    spans = sentences(text, _SENTENCE_BYTES, fewest)
    return spans + [(first[0], second[1]) for first, second in pairwise(spans)]
