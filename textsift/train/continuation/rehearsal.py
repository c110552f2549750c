"""The posts on which a new model must go on answering as its parent did.

A bundle holds none of its training rows, so these stand in for them. They are two thirds of the batches numbered 03
in `starters/written`, which the starters were not fitted to. Only their texts are used: the parent gives the targets.
"""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from textsift.data.examples import Example, truth_of
from textsift.models.batch import Batch
from textsift.models.model import Model
from textsift.train.dataset import Dataset
from textsift.train.evaluation import predict_batch

_FEWEST_ROWS = 3  # of a label, to tell what is typical of it
_MOST_DISPUTED = 0.25  # as a share of the posts


def rehearsal_posts() -> list[Example]:
    lines = Path(__file__).with_suffix(".jsonl").read_bytes().splitlines()
    return [Example(json.loads(line)["text"], ()) for line in lines]


def undisputed(parent: Model, posts: Batch, dataset: Dataset) -> Batch:
    """Leaves out the posts on which the new rows overrule the parent.

    Rows that teach a new label `scam` must not be undone by rehearsing scams without it. So a post goes if it is as
    typical of a label as most new rows with that label are, and the parent does not give it that label.
    """
    if posts.encoded is None:
        return posts
    excess = _excess_typicality(posts.vectors.cpu(), dataset)
    excess[:, : len(parent.labels)][torch.from_numpy(predict_batch(parent, posts).chosen)] = -torch.inf
    worst = excess.amax(1)
    return posts.take(
        (worst <= max(float(worst.quantile(1 - _MOST_DISPUTED, interpolation="higher")), 0)).nonzero()[:, 0].tolist()
    )


def _excess_typicality(vectors: Tensor, dataset: Dataset) -> Tensor:
    """[posts, labels] each post's cosine to the mean of a label's rows, less the median cosine of those rows."""
    centre, spread = vectors.mean(0), vectors.std(0).clamp(1e-3)
    posts, rows = (F.normalize((part - centre) / spread) for part in (vectors, dataset.batch.vectors.cpu()))
    excess = torch.full((len(posts), len(dataset.labels)), -torch.inf)
    for i, applies in enumerate(torch.from_numpy(truth_of(dataset.examples, dataset.labels)[0]).T):
        if len(own := rows[applies]) >= _FEWEST_ROWS:
            usual = F.cosine_similarity(own, own.sum(0) - own).quantile(0.5)  # each against the others
            excess[:, i] = posts @ F.normalize(own.sum(0), dim=0) - usual
    return excess
