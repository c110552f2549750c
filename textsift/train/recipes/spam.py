"""The recipe for the spam network."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textsift.data.examples import Example
from textsift.models.encoder.encoder import Packed
from textsift.models.lexicon import Bags
from textsift.models.spam.model import LEAST_PENALTY, SpamModel
from textsift.models.spam.options import PAPER, SpamOptions
from textsift.models.text.pieces import CHUNK_BYTES, lines
from textsift.train.dataset import Dataset, epochs_for
from textsift.train.featurizer import slices
from textsift.train.lexicon import all_bags, commonest_ngrams
from textsift.train.progress import track
from textsift.train.recipes.recipe import Recipe

_BATCH = 64
_SPARSE_RATE = 30.0  # plain descent: an n-gram's input is tiny, and Adam would magnify the rare ones
_VECTOR_DROPOUT = 0.3  # of the whole vector, so that the n-grams learn to decide alone
_BALANCE = 0.35  # 0 weighs each example alike, 1 each class
_PARTS = 3  # the most parts of long ham, for each training row
_MOST_PENALTY = 8.0
_FALSE_ALARMS = 0.004  # the share of held-out ham that may be taken for spam because of one part
_MIXTURES = 0.5  # texts made by `_with_mixtures`, for each training row
_MIXTURE_WEIGHT = 0.5


def settle(options: SpamOptions, texts: Sequence[str], examples: Sequence[Example]) -> SpamOptions:
    if options.reading == "lines" and not options.lines:
        return options.model_copy(update={"lines": round(float(np.mean([len(lines(text)) for text in texts])))})
    return options


def build(options: SpamOptions, dataset: Dataset) -> SpamModel:
    """An untrained model that knows the training texts' n-grams and the spread of their vectors."""
    lexicon = commonest_ngrams(dataset.batch.texts, options.ngrams)
    model = SpamModel(options.model_copy(update={"ngrams": len(lexicon)}), dataset.labels, [], dataset.width)
    lexicon.install(model)
    means = dataset.batch.states.means
    model.centre, model.spread = means.mean(0), means.std(0, correction=0).clamp(1e-3)
    if options.ngrams:
        model.spread *= dataset.width**0.5  # so that the vector and the n-grams have lengths alike
    return model.to(dataset.device)


@dataclass(frozen=True)
class _Views:
    texts: list[str]
    vectors: Tensor
    classes: Tensor
    weights: Tensor


def _views(model: SpamModel, dataset: Dataset) -> _Views:
    """The training inputs: the whole texts and, for a model that judges a text by its worst part, parts too."""
    seen, count = model.views(dataset.batch), len(dataset.batch)
    classes, weights = dataset.classes[seen.owners], dataset.weights[seen.owners]
    weights[count:] /= torch.bincount(seen.owners)[seen.owners[count:]] ** 0.5
    # Every part of ham is ham. A part of spam may be harmless, so only the whole of it counts.
    parts = count + (classes[count:] == 0).nonzero()[:, 0]
    parts = parts[torch.randperm(len(parts))[: _PARTS * count]].sort().values
    rows = torch.cat([torch.arange(count), parts])
    views = _Views(
        [seen.texts[row] for row in rows.tolist()], seen.table[seen.rows[rows]], classes[rows], weights[rows]
    )
    return _with_mixtures(views) if model.max_pools else views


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


def _loss(model: SpamModel, logits: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
    classes = classes.to(model.device)
    if model.options.loss == "mse":
        losses = ((logits.sigmoid() - F.one_hot(classes, len(model.labels))) ** 2).sum(1)
    else:
        losses = F.cross_entropy(logits, classes, reduction="none")
    return (losses * weights.to(model.device)).mean()


def dataset_loss(model: SpamModel, dataset: Dataset) -> Tensor:
    return _loss(model, model.logits(dataset.batch), dataset.classes, dataset.weights)


def fit(model: SpamModel, dataset: Dataset) -> None:
    options = model.options
    views = _views(model, dataset)
    bags = all_bags(model, views.texts)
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


def choose_penalty(model: SpamModel, held_out: Dataset) -> None:
    """Sets the smallest penalty on a part's logit at which the parts of held-out ham are seldom taken for spam.

    Mail, with its footers, needs a far larger one than posts do.
    """
    if not model.max_pools or model.options.doubt is not None or held_out.classes.all():
        return
    worst = []
    for part in slices(held_out.batch):
        views = model.views(part)
        ham, spam = model(views.vectors, model.bags(views.texts)).cpu().unbind(1)
        margins, count = spam - ham, len(part)
        parts = torch.zeros(count).scatter_reduce(0, views.owners[count:], margins[count:], "amax")
        worst.append(parts * (margins[:count] < 0))
    needed = float(torch.cat(worst)[held_out.classes == 0].quantile(1 - _FALSE_ALARMS))
    model.options = model.options.model_copy(update={"doubt": round(min(max(needed, LEAST_PENALTY), _MOST_PENALTY), 2)})


RECIPE = Recipe(
    settle=settle,
    build=build,
    fit=fit,
    loss=dataset_loss,
    before_calibration=choose_penalty,
    continuation="textsift.train.continuation.spam:CONTINUATION",
    paper_options=PAPER,
    paper_encoder="google-bert/bert-base-chinese",
)
