"""What `train --start-from` adds to a model: a classifier of the new rows, and a gate that opens for texts like them.

The two are a mixture of experts with the parent (Jacobs et al. 1991). Probabilities are mixed, and not logits, so an
open gate overrules the parent however sure that is, and a shut one leaves its answer as it was.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats
from textsift.models.continued.probe import Probe, ProbeOptions
from textsift.models.corrections import sketch
from textsift.models.device import upload
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.lexicon import Bags
from textsift.models.model import Flags
from textsift.models.text.ngrams import NgramCounter

UNKNOWN_LOGIT = -12.0  # of a label that the parent lacks, and the least log-probability that a specialist heeds


class SpecialistOptions(BaseModel):
    """What a bundle records of a specialist."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: tuple[int, ...]  # the model's labels that it was taught
    added: int = Field(ge=0)  # how many of those, at the end, its parent lacked
    ngrams: int = Field(ge=0)
    landmarks: int = Field(ge=0)
    vector: bool  # whether it reads the encoder's vector
    sketched: bool = True  # whether its gate reads the text's sketch
    longest: int = Field(ge=0)  # the most characters of a text that is about as long as its rows
    floor: float | None = None  # a text with no added label gets the likeliest one, if that has this score

    def choose_likeliest(self, scores: Floats, chosen: Flags) -> None:
        """Applies the floor to `chosen`, in place."""
        if self.floor is not None:
            added = slice(self.columns[-self.added], self.columns[-1] + 1)
            rows = np.flatnonzero(~chosen[:, added].any(1) & (scores[:, added].max(1) >= self.floor))
            chosen[rows, added.start + scores[rows, added].argmax(1)] = True


SpecialistsOption = Annotated[
    tuple[SpecialistOptions, ...], Field(description="set by `train --start-from` alone", exclude_if=lambda s: not s)
]


def similarity(points: Tensor, landmarks: Tensor) -> Tensor:
    """The Gaussian kernel, for rows of unit length."""
    return (2 * (points @ landmarks.T - 1)).exp()


class Gate(nn.Module):
    """The probability that a text is of the new rows' kind, by kernel regression on texts that are and are not."""

    centre: Tensor  # [width] of the encoder's vectors
    spread: Tensor
    landmarks: Tensor  # [landmarks, width + sketch width] the directions of their `points`
    weights: Tensor  # [landmarks]
    bias: Tensor

    def __init__(self, landmarks: int, width: int, sketched: bool) -> None:
        super().__init__()
        self.sketched = sketched
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("landmarks", torch.zeros(landmarks, width + sketched * sketch.WIDTH, dtype=torch.int8))
        self.register_buffer("weights", torch.zeros(landmarks))
        self.register_buffer("bias", torch.zeros(1))

    @cached_property
    def _directions(self) -> Tensor:
        return F.normalize(self.landmarks.float())

    def points(self, batch: Batch) -> Tensor:
        """[texts, width + sketch width] at unit length, of which the vector and the sketch have equal parts."""
        parts = [(batch.vectors - self.centre) / self.spread] if len(self.centre) else []
        if self.sketched:
            parts.append(upload(torch.from_numpy(sketch.sketches(batch.texts)), self.bias.device).float())
        return F.normalize(torch.cat([F.normalize(part) for part in parts], 1))

    def forward(self, batch: Batch) -> Tensor:
        """[texts, 1]"""
        return (similarity(self.points(batch), self._directions) @ self.weights + self.bias).sigmoid()[:, None]


def rivals(margins: Tensor) -> Tensor:
    """[texts, labels] for each label, the best margin among the others."""
    if margins.shape[1] < 2:
        return torch.zeros_like(margins)
    first, second = margins.topk(2).values.split(1, 1)
    return torch.where(margins >= first, second, first)


class Specialist(Probe):
    """A linear model of a text's n-grams and mean state, which also weighs the parent's answer.

    (specialist,) = bundle.model.specialists.members
    specialist.overrule(parents_logits, batch)  # [texts, labels]
    """

    idf: Tensor  # [n-grams + 1], the last for every unknown n-gram
    offsets: Tensor  # [taught labels]
    lengths: Tensor  # [1 + taught labels] the factor on each of its `features`
    blend: Tensor  # the weights of the parent's logit, and of the best margin among the other labels

    def __init__(self, options: SpecialistOptions, width: int, multi_label: bool) -> None:
        width *= options.vector
        super().__init__(ProbeOptions(ngrams=options.ngrams, added=0), len(options.columns), width)
        self.options, self.multi_label, self.columns = options, multi_label, list(options.columns)
        self.gate = Gate(options.landmarks, width, options.sketched)
        self.register_buffer("idf", torch.ones(options.ngrams + 1))
        self.register_buffer("offsets", torch.zeros(len(options.columns)))
        self.register_buffer("lengths", torch.ones(1 + len(options.columns)))
        self.register_buffer("blend", torch.zeros(2))

    @cached_property
    def _idf(self) -> Floats:
        return self.idf.cpu().numpy()

    def bags(self, texts: Sequence[str], counter: NgramCounter | None = None) -> Bags:
        """Term frequencies over the length of the TF-IDF vector. The weights hold the IDF."""
        column_of, syllables = self._lookup
        found = (counter or NgramCounter()).count(texts, syllables)
        rows, values = np.arange(len(texts)).repeat(found.lengths), 1 + np.log(found.counts, dtype=np.float32)
        columns = column_of.take(found.buckets).astype(np.int64)
        values /= np.sqrt(np.bincount(rows, (values * self._idf[columns]) ** 2))[rows]
        known = columns >= 0
        sizes = torch.from_numpy(np.bincount(rows[known], minlength=len(texts)))
        return Bags(Packed(torch.from_numpy(columns[known]), sizes), Packed(torch.from_numpy(values[known]), sizes))

    def evidence(self, logits: Tensor) -> Tensor:
        """[texts, taught labels] what the parent's calibrated logits say of each. Of an added one they say nothing."""
        known = (logits if self.multi_label else logits.log_softmax(1))[:, self.columns]
        known = known[:, : len(self.columns) - self.options.added].clamp(UNKNOWN_LOGIT, -UNKNOWN_LOGIT)
        return F.pad(known, (0, self.options.added))

    def own_logits(self, batch: Batch) -> Tensor:
        """[texts, taught labels] without the parent."""
        margins: Tensor = self(batch)
        return margins + self.offsets + self.blend[1] * rivals(margins)

    def mixed(self, logits: Tensor, own: Tensor, gate: Tensor) -> Tensor:
        """[texts, labels] probabilities, from the parent's logits and its own."""
        parents = logits.sigmoid() if self.multi_label else logits.softmax(1)
        answers = parents.clone() if self.multi_label else torch.zeros_like(parents)
        answers[:, self.columns] = own.sigmoid() if self.multi_label else own.softmax(1)
        return parents.lerp(answers, gate)

    def overrule(self, logits: Tensor, batch: Batch) -> Tensor:
        """[texts, labels] calibrated logits, from those of the parent."""
        own = self.own_logits(batch) + self.blend[0] * self.evidence(logits)
        scores = self.mixed(logits.double(), own.double(), self.gate(batch).double())
        return (scores.logit(1e-15) if self.multi_label else scores.clamp(1e-30).log()).float()

    def features(self, batch: Batch) -> Tensor:
        """[texts, 1 + taught labels] for a model that weighs these itself."""
        return gated_features(self.own_logits(batch), self.gate(batch)) * self.lengths


def gated_features(own: Tensor, gate: Tensor) -> Tensor:
    return gate * F.pad(own.softmax(1), (1, 0), value=1.0)


class Specialists(nn.Module):
    """A model's specialists, the oldest first. Each one's parent is the model with those before it."""

    def __init__(self, options: Iterable[SpecialistOptions], width: int, multi_label: bool = False) -> None:
        super().__init__()
        self.members: list[Specialist] = []
        for one in options:
            self.append(Specialist(one, width, multi_label))

    def append(self, specialist: Specialist) -> None:
        self.add_module(str(len(self.members)), specialist)
        self.members.append(specialist)

    @property
    def options(self) -> tuple[SpecialistOptions, ...]:
        return tuple(member.options for member in self.members)

    def forward(self, logits: Tensor, batch: Batch, scale: Tensor, shift: Tensor) -> Tensor:
        """[texts, labels] a model's logits before calibration, once each specialist has had its say."""
        for member in self.members:
            logits = (member.overrule(logits * scale + shift, batch) - shift) / scale
        return logits

    @torch.no_grad()
    def attribute(
        self,
        batch: Batch,
        labels: Sequence[int],
        encoder: Encoder | None,
        parents: Callable[[Batch, Sequence[int], Encoder | None], list[Floats]],
    ) -> list[Floats]:
        """A label is explained by the newest specialist that added it or whose gate is open, or else by `parents`."""
        weights: dict[int, Floats] = {}
        for member in reversed(self.members):
            opened, known = (member.gate(batch)[:, 0] > 0.5).tolist(), len(member.columns) - member.options.added
            column = {label: i for i, label in enumerate(member.columns)}
            rows = [row for row, label in enumerate(labels) if row not in weights and label in column]
            if rows := [row for row in rows if opened[row] or column[labels[row]] >= known]:
                reader = encoder if member.options.vector else None
                found = member.attribute(batch.take(rows), [column[labels[row]] for row in rows], reader)
                weights.update(zip(rows, found, strict=True))
        if rows := [row for row in range(len(labels)) if row not in weights]:
            weights.update(zip(rows, parents(batch.take(rows), [labels[row] for row in rows], encoder), strict=True))
        return [weights[row] for row in range(len(labels))]
