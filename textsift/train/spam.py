"""The recipe for the spam network."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textsift.models.encoder.encoder import Packed
from textsift.models.spam.model import Bags, SpamModel, SpamOptions
from textsift.models.spam.ngrams import BITS, FIRST_HAN, HAN_COUNT, Ints, count_pairs, find_ngrams
from textsift.models.text.pieces import CHUNK_BYTES, lines
from textsift.train.examples import Example
from textsift.train.job import Job, epochs_for
from textsift.train.progress import track
from textsift.train.reading import slices

_BATCH = 64
_SLICE = 2000
_SPARSE_RATE = 30.0  # plain descent: an n-gram's input is tiny, and Adam would magnify the rare ones
_VECTOR_DROPOUT = 0.3  # of the whole vector, so that the n-grams learn to decide alone
_BALANCE = 0.35  # 0 weighs each example alike, 1 each class
_MIXTURES = 0.5  # for each training row
_MIXTURE_WEIGHT = 0.5


def settle(options: SpamOptions, texts: Sequence[str], examples: Sequence[Example]) -> SpamOptions:
    if options.reading == "lines" and not options.lines:
        return options.model_copy(update={"lines": round(float(np.mean([len(lines(text)) for text in texts])))})
    return options


def syllable_table() -> Ints:
    """A number for each character's sound, without its tone and without the differences that accents blur."""
    from pypinyin import lazy_pinyin

    numbers = {"": 0}
    table = []
    for point in range(FIRST_HAN, FIRST_HAN + HAN_COUNT):
        sound = "".join(lazy_pinyin(chr(point), errors="ignore"))
        for blurred, plain in (("zh", "z"), ("ch", "c"), ("sh", "s"), ("ng", "n")):
            sound = sound.replace(blurred, plain)
        table.append(numbers.setdefault(sound, len(numbers)))
    return np.array(table)


def build(options: SpamOptions, job: Job) -> SpamModel:
    """An untrained model that knows the training texts' n-grams and the spread of their vectors."""
    syllables = syllable_table()
    frequency = np.zeros(1 << BITS, np.int64)
    for part in slices(job.batch):
        found = find_ngrams(part.texts, syllables)
        frequency += np.bincount(count_pairs(found.rows, found.buckets)[1], minlength=1 << BITS)
    kept = np.sort(np.argsort(-frequency, kind="stable")[: min(options.ngrams, np.count_nonzero(frequency))])
    model = SpamModel(options.model_copy(update={"ngrams": len(kept)}), job.labels, [], job.width)
    model.buckets = torch.from_numpy(kept).int()
    model.idf = torch.from_numpy(np.log((1 + len(job.batch)) / (1 + frequency[kept])) + 1).float()
    model.syllables = torch.from_numpy(syllables).short()
    means = job.batch.states.means
    model.centre, model.spread = means.mean(0), means.std(0, correction=0).clamp(1e-3)
    if options.ngrams:
        model.spread *= job.width**0.5  # so that the vector and the n-grams have lengths alike
    return model.to(job.device)


@dataclass(frozen=True)
class _Views:
    texts: list[str]
    vectors: Tensor
    classes: Tensor
    weights: Tensor


def _views(model: SpamModel, job: Job) -> _Views:
    """What the network trains on: the whole texts and, if it hunts for bad chunks, what such chunks look like."""
    texts, vectors, owners = model.views(job.batch)
    classes, weights = job.classes[owners], job.weights[owners]
    chunk = torch.arange(len(owners)) >= len(job.batch)
    weights = torch.where(chunk, weights / job.batch.counts[owners] ** 0.5, weights)
    # Every chunk of ham is ham. A chunk of spam may be harmless, so only the whole of it counts.
    rows = (~chunk | (classes == 0)).nonzero()[:, 0]
    views = _Views([texts[row] for row in rows.tolist()], vectors[rows], classes[rows], weights[rows])
    return _with_mixtures(views) if model.hunts else views


def _with_mixtures(views: _Views) -> _Views:
    """Adds short texts set amid ham, as a chunk of a long post would hold them. Their vectors are mixed by length."""
    sizes = [len(text.encode()) + 1 for text in views.texts]
    short = [
        [r for r, c in enumerate(views.classes.tolist()) if c == label and sizes[r] < CHUNK_BYTES] for label in (0, 1)
    ]
    if not all(short):
        return views
    draw = random.Random(int(torch.randint(1 << 30, ())))
    texts, vectors, seeds = [], [], []
    for i in range(int(_MIXTURES * min(len(sizes), 4 * len(short[1])))):
        # Rows that stand close together in the files are likely to share a language.
        near = draw.randrange(len(short[0]))
        ham = short[0][max(near - 200, 0) : near + 200]
        rows = [draw.choice(short[1] if i % 3 == 0 else ham)]
        seeds.append(rows[0])
        # Some are ham as long as a whole article, or length itself would come to mean spam.
        room = draw.randrange(CHUNK_BYTES // 2, 16 * CHUNK_BYTES if i % 12 == 1 else CHUNK_BYTES * 3 // 2)
        while sum(sizes[row] for row in rows) < room:
            rows.insert(draw.choice((0, len(rows))), draw.choice(ham))
        shares = views.vectors.new_tensor([sizes[row] for row in rows])
        texts.append(draw.choice((" ", "\n", ". ", "。", ",")).join(views.texts[row] for row in rows))
        vectors.append((shares / shares.sum())[None] @ views.vectors[rows])
    return _Views(
        views.texts + texts,
        torch.cat([views.vectors, *vectors]),
        torch.cat([views.classes, views.classes[seeds]]),
        torch.cat([views.weights, views.weights[seeds] * _MIXTURE_WEIGHT]),
    )


def _all_bags(model: SpamModel, texts: list[str]) -> Bags:
    parts = [model.bags(texts[start : start + _SLICE]) for start in range(0, len(texts), _SLICE)]
    lengths = torch.cat([part.columns.lengths for part in parts])
    columns, values = torch.cat([p.columns.values for p in parts]), torch.cat([p.values.values for p in parts])
    return Bags(Packed(columns, lengths), Packed(values, lengths))


def _loss(model: SpamModel, logits: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
    classes = classes.to(model.device)
    if model.options.loss == "mse":
        losses = ((logits.sigmoid() - F.one_hot(classes, len(model.labels))) ** 2).sum(1)
    else:
        losses = F.cross_entropy(logits, classes, reduction="none")
    return (losses * weights.to(model.device)).mean()


def job_loss(model: SpamModel, job: Job) -> Tensor:
    return _loss(model, model.logits(job.batch), job.classes, job.weights)


def fit(model: SpamModel, job: Job) -> None:
    options = model.options
    views = _views(model, job)
    bags = _all_bags(model, views.texts)
    totals = torch.bincount(views.classes, views.weights, len(model.labels)).float()
    weights = views.weights * totals[views.classes] ** -_BALANCE
    weights /= weights.mean()
    dense = torch.optim.AdamW([p for p in model.parameters() if p is not model.sparse], options.rate)
    sparse = torch.optim.SGD([model.sparse], _SPARSE_RATE)
    epochs = epochs_for(len(weights), _BATCH, options.epochs)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(weights)).split(_BATCH)]
    for step, rows in enumerate(track(batches, "Training")):
        left = 1 - step / len(batches)
        dense.param_groups[0]["lr"], sparse.param_groups[0]["lr"] = options.rate * left, _SPARSE_RATE * left
        some = bags.take(rows)
        some = Bags(some.columns, Packed(F.dropout(some.values.values, options.dropout), some.values.lengths))
        vectors = F.dropout(views.vectors[rows], options.dropout)
        if options.ngrams:
            vectors = F.dropout1d(vectors, _VECTOR_DROPOUT)
        logits = model(vectors, some)
        model.zero_grad()
        _loss(model, logits, views.classes[rows], weights[rows]).backward()
        dense.step()
        sparse.step()
    model.zero_grad()
