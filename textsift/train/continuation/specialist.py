"""Fits a specialist to the new rows, for any kind of model.

Two ridge regressions, on the n-grams and on the encoder's vector, learn from those rows alone, as a model that starts
from nothing does. A logistic regression then weighs their margins and the parent's answer, on rows that were left out
(Wolpert 1992). So the parent counts as much as it helps on such texts, and not at all where it misleads.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from textsift.data.examples import truth_of
from textsift.models.batch import Batch
from textsift.models.continued.specialist import Specialist, SpecialistOptions, rivals
from textsift.models.labelled.anchors import Anchors
from textsift.models.model import Model
from textsift.train.calibration import minimise
from textsift.train.continuation.gate import fit_gate
from textsift.train.continuation.ridge import regress
from textsift.train.dataset import Dataset
from textsift.train.featurizer import slices
from textsift.train.lexicon import commonest_ngrams, ngram_matrix, syllable_table

_MOST_NGRAMS, _MOST_WEIGHTS = 300_000, 6_000_000
_NGRAM_RIDGE, _VECTOR_RIDGE = 0.1, 1.0
# Where the weights of a margin and of the parent's logit start, and what few rows leave them near.
_USUAL_SLOPE, _USUAL_TRUST = 2.5, 0.3
_OWN_PULL = 10.0  # what it costs a label's slope to stray from the common one, against the log-loss
_LONGER = 1.5  # how much longer than nearly all the rows a text may be, and still be of their length


@dataclass(frozen=True)
class Fitted:
    """A specialist, and its answers for the new rows and then the rehearsed posts, each as if it were left out."""

    specialist: Specialist
    own: Tensor  # [texts, taught labels] logits
    gate: Tensor  # [texts, 1]
    scores: Tensor  # [texts, labels] the probabilities of the mixture


def calibrated_logits(model: Model, dataset: Dataset, rehearsal: Batch) -> Tensor:
    """[rows and then posts, labels]"""
    logits = torch.cat([model.logits(part) for batch in (dataset.batch, rehearsal) for part in slices(batch)])
    return (logits * model.scale + model.shift).cpu()


def _untrained(parent: Model, dataset: Dataset, columns: list[int], vector: bool) -> Specialist:
    texts = dataset.batch.texts
    lexicon = commonest_ngrams(texts, min(_MOST_NGRAMS, _MOST_WEIGHTS // len(columns)))
    options = SpecialistOptions(
        columns=tuple(columns),
        added=sum(column >= len(parent.labels) for column in columns),
        ngrams=len(lexicon),
        landmarks=0,
        vector=vector and dataset.width > 0,
        longest=round(_LONGER * float(np.percentile([len(text) for text in texts], 99))),
    )
    specialist = Specialist(options, dataset.width, parent.multi_label)
    specialist.buckets.copy_(torch.from_numpy(lexicon.buckets))
    specialist.syllables.copy_(torch.from_numpy(syllable_table()))
    specialist.idf = F.pad(lexicon.idf, (0, 1), value=float(np.log(1 + len(texts)) + 1))
    if options.vector:
        specialist.centre = dataset.batch.vectors.mean(0)
        specialist.spread = dataset.batch.vectors.std(0, correction=0).clamp(1e-3)
    return specialist.to(dataset.device)


def _stack(
    margins: Tensor, evidence: Tensor, truth: Tensor, weights: Tensor, shares: Tensor, multi_label: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """From [regressions, rows, labels] margins: [regressions, labels] slopes, each label's offset, and the blend."""
    common, own = torch.zeros(5, requires_grad=True), torch.zeros(2, truth.shape[1], requires_grad=True)
    priors = shares.logit(1e-3) if multi_label else shares.clamp(1e-6).log()

    def fitted() -> tuple[Tensor, Tensor, Tensor]:
        # In a softmax a margin counts twice: for its label, and against the others.
        slopes = _USUAL_SLOPE * (1 + multi_label) * (common[:2, None] + own[0]).exp()
        blend = torch.stack([(_USUAL_TRUST + common[2]).clamp(0), common[3] * multi_label])
        return slopes, priors + 3 * common[4] + own[1], blend

    def loss() -> Tensor:
        slopes, offsets, blend = fitted()
        summed = (margins * slopes[:, None]).sum(0)
        logits = summed + offsets + blend[0] * evidence + blend[1] * rivals(summed)
        if multi_label:
            total = F.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
        else:
            total = F.cross_entropy(logits, truth, reduction="none") @ weights.amax(1)
        return total + common.square().sum() + _OWN_PULL * own[0].square().sum() + own[1].square().sum()

    minimise(loss, [common, own])
    with torch.no_grad():
        return fitted()


def fit_specialist(
    parent: Model,
    dataset: Dataset,
    rehearsal: Batch,
    logits: Tensor,
    vector: bool = True,
    anchors: Anchors | None = None,
) -> Fitted:
    """`logits` are the parent's, as from `calibrated_logits`, with a column for each of the dataset's labels.

    `anchors` are for a parent that has none of its own.
    """
    count, multi_label, weights = len(dataset.batch), parent.multi_label, dataset.weights.clamp(1e-6)
    truth, judged = map(torch.from_numpy, truth_of(dataset.examples, dataset.labels))
    taught = (judged if multi_label else truth).any(0)
    taught[len(parent.labels) :] = True
    columns = taught.nonzero()[:, 0].tolist()
    truth, judged = truth[:, columns].float(), judged[:, columns] | ~judged[:, columns].any(0)
    counted = judged * weights[:, None]
    shares = (truth * counted).sum(0) / counted.sum(0)

    specialist = _untrained(parent, dataset, columns, vector)
    idf = specialist.idf[:-1].cpu()
    ngrams = csr_array(ngram_matrix(specialist, [*dataset.batch.texts, *rehearsal.texts]).astype(np.float32))
    ngrams.data *= idf.numpy()[ngrams.indices]
    vectors = torch.cat([specialist.vectors(batch) for batch in (dataset.batch, rehearsal)]).cpu().numpy()
    tables, found = [], []
    for features, ridge in ((ngrams, _NGRAM_RIDGE), (vectors, _VECTOR_RIDGE)):
        table, unseen = regress(features[:count], truth - shares, judged, weights, ridge)
        tables.append(table)
        found.append(torch.cat([unseen, torch.from_numpy(features[count:] @ table.numpy())]))
    margins, evidence = torch.stack(found), specialist.evidence(logits)
    slopes, offsets, blend = _stack(margins[:, :count], evidence[:count], truth, counted, shares, multi_label)
    specialist.sparse, specialist.dense = tables[0] * idf[:, None] * slopes[0], tables[1] * slopes[1]
    specialist.offsets, specialist.blend = offsets, blend
    summed = (margins * slopes[:, None]).sum(0)
    own = summed + offsets + blend[0] * evidence + blend[1] * rivals(summed)

    def error(gate: Tensor) -> float:
        """The Brier score, scaled so that a row with one sure mistake counts 1."""
        scores = specialist.mixed(logits[:count], own[:count], gate)
        squares = (scores[:, columns] - truth).square() * counted
        if multi_label:
            return float(squares.sum()) / count
        return float(squares.sum() + scores[:, ~taught].square().sum(1) @ weights) / count / 2

    # Where all rows have the same labels, it is the gate alone that classifies, and a wider one would only seem better.
    varied = bool(((truth - shares).abs() * judged).max() > 1e-3)
    if not varied:  # the regressions found nothing, so the reasons for a label are the n-grams typical of the rows
        typical = torch.from_numpy(ngrams[:count].mean(0) - ngrams[count:].mean(0)) * idf
        specialist.sparse = typical[:, None].float() * shares
    width, anchors = len(specialist.centre), parent.anchors or anchors
    specialist.gate, gate = fit_gate(dataset.batch, rehearsal, anchors, width, error if varied else None)
    shape = {"landmarks": len(specialist.gate.landmarks), "sketched": specialist.gate.sketched}
    specialist.options = specialist.options.model_copy(update=shape)
    return Fitted(specialist.to(dataset.device), own, gate, specialist.mixed(logits, own, gate))
