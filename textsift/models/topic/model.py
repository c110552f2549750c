"""The topic model: a resource-allocating network on semantic features (He, Song and Liang)."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from textsift.models.batch import Batch, Floats, spread
from textsift.models.continued.specialist import Specialists, SpecialistsOption
from textsift.models.device import upload
from textsift.models.encoder.encoder import Encoder
from textsift.models.model import Model, Options
from textsift.models.topic.network import Network
from textsift.models.topic.novelty import Novelty
from textsift.models.topic.ran import Hyperparameters, Ran
from textsift.models.topic.terms import TermCounter, Terms, headline, okapi, term_spans, unit_rows


class TopicOptions(Options):
    vector: bool = Field(True, description="Whether the encoder's vector, scaled to unit length, is among the features")
    early: bool = Field(
        False, description="Whether that vector is taken after the encoder's first two layers, which costs far less"
    )
    terms: Terms = Field(
        "grams",
        description="`grams` takes words, and Chinese characters and their pairs; `words` segments Chinese with jieba",
    )
    most_terms: int = Field(80_000, ge=0, description="The most terms to keep")
    headline: float = Field(
        0.4,
        ge=0,
        description="The extra weight of the terms in a long text's first line, where the whole text has weight 1",
    )
    rank: int = Field(128, ge=0, description="The number of singular vectors to keep (the paper's k)")
    rank_weight: float = Field(0.7, ge=0, description="The factor on the features that come from the singular vectors")
    class_weight: float = Field(
        1.5,
        ge=0,
        description="The factor on the features that come from a ridge regression on the terms; 0 leaves them out",
    )
    bayes_weight: float | None = Field(
        None,
        ge=0,
        description="The factor on the features that come from complement naive Bayes; by default 0.75 with "
        "under 2,000 training rows, and otherwise 0",
    )
    learning: Literal["stream", "lms+ekf", "lms", "ekf"] = Field(
        "stream",
        description="`stream` takes a Kalman step for each example; the others are the paper's two phases, alone "
        "or in turn",
    )
    epochs: int = Field(1, ge=1, description="The passes over the training rows in which units may be added")
    refinements: int = Field(2, ge=1, description="The passes of the extended Kalman filter that follow LMS")
    samples: int = Field(
        4, ge=1, description="The number of samples that are clustered to find the first centres (the paper's r)"
    )
    most_units: int = Field(512, ge=2, description="The most units that the network may have")
    least_error: float = Field(
        0.0,
        ge=0,
        description="The least error at which an example may get a unit (the paper's ε); 0 takes 0.7, or 0.3 "
        "with under 2,000 training rows",
    )
    least_rms: float = Field(
        0.2,
        ge=0,
        description="The least root mean square of the recent errors at which a unit may be added (the paper's ξ)",
    )
    window: int = Field(45, ge=1, description="The number of recent errors that count for `least_rms` (the paper's M)")
    decay: float = Field(
        0.98,
        gt=0,
        lt=1,
        description="The factor by which the least distance from a new unit to the others shrinks with each "
        "example (the paper's γ)",
    )
    overlap: float = Field(
        0.9,
        gt=0,
        lt=1,
        description="Outside `stream`, a new unit's width as a share of the distance to the nearest centre (the "
        "paper's κ)",
    )
    breadth: float = Field(
        1.5,
        gt=0,
        description="Under `stream`, a new unit's width as a multiple of the typical distance between examples",
    )
    rate: float = Field(0.3, ge=0, description="The LMS learning rate of the output weights")
    unit_rate: float = Field(0.01, ge=0, description="The LMS learning rate of the centres and widths")
    noise: float = Field(0.4, gt=0, description="The Kalman filter's measurement noise (the paper's R)")
    drift: float = Field(1e-5, ge=0, description="The extended Kalman filter's process noise (the paper's Q₀)")
    balance: float = Field(
        0.6, ge=0, le=1, description="0 gives every example the same weight, and 1 gives every class the same weight"
    )
    specialists: SpecialistsOption = ()
    when_absent = {"headline": 0.0, "bayes_weight": 0.0}  # noqa: RUF012

    @property
    def reads_encoder(self) -> bool:
        return self.vector

    @property
    def reads_early(self) -> bool:
        return self.early


PAPER = {
    "vector": False,
    "terms": "words",
    "rank": 250,
    "rank_weight": 1.0,
    "headline": 0.0,
    "class_weight": 0.0,
    "bayes_weight": 0.0,
    "learning": "lms+ekf",
    "epochs": 5,
    "most_units": 100,
    "least_error": 0.7,
    "unit_rate": 0.3,
    "noise": 0.1,
}


class TopicModel(Model):
    """Gives a text one class, by a network of Gaussian units over its terms and its encoder vector.

    bundle = loader.open("starter:topic")
    batch = Engine({"topic": bundle}).batches({"topic": ["two goals in the last minute"]})["topic"]
    bundle.model.predict(batch).scores  # [1, classes]
    """

    kind = "topic"
    options_type = TopicOptions
    options: TopicOptions
    exact = ("centres",)  # neighbouring units have large weights that nearly cancel

    centre: Tensor  # [width] of the encoder's vectors
    spread: Tensor
    idf: Tensor  # [terms]
    mean_length: Tensor
    singular: Tensor  # [the most frequent terms, rank]
    directions: Tensor  # [terms, classes in training, once for each kind of direction]
    centres: Tensor  # the network, as in `Network`
    widths: Tensor
    weights: Tensor
    # The rest serves online learning.
    distances: Tensor  # the smallest, typical and largest between inputs
    covariance: Tensor  # of the output weights
    counts: Tensor  # [classes]
    guard_features: Tensor  # [held-out examples, inputs]
    guard_classes: Tensor

    def __init__(self, options: TopicOptions, labels: Sequence[str], vocabulary: Sequence[str], width: int) -> None:
        super().__init__(options, labels, vocabulary)
        self.counter = TermCounter(vocabulary, options.terms)
        self.specialists = Specialists(options.specialists, width)
        for name, kind in TopicModel.__annotations__.items():
            if kind is Tensor:
                self.register_buffer(name, torch.zeros(0))

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        # The network's size is learned, so it is the tensors that tell their shapes.
        for name, _ in list(self.named_buffers(recurse=False)):
            setattr(self, name, tensors[name].float() if tensors[name].dtype == torch.float16 else tensors[name])
        self.load_state_dict(tensors)  # for the specialists

    @cached_property
    def columns(self) -> dict[str, int]:
        return {term: i for i, term in enumerate(self.vocabulary)}

    @cached_property
    def _okapi(self) -> tuple[Floats, float]:
        return self.idf.cpu().numpy(), float(self.mean_length)

    def term_weights(self, texts: Sequence[str]) -> csr_array:
        def weighed(texts: Sequence[str]) -> csr_array:
            return okapi(self.counter.count(texts), *self._okapi)

        if self.options.headline and any(headlines := [headline(text) for text in texts]):
            return unit_rows(weighed(texts) + self.options.headline * weighed(headlines))
        return weighed(texts)

    def _projected(self, terms: csr_array, table: Tensor) -> Tensor:
        terms = terms[:, : len(table)] if len(table) < terms.shape[1] else terms
        if not table.numel():
            return table.new_zeros(terms.shape[0], table.shape[1])
        columns, starts, values = (
            upload(torch.from_numpy(a), self.device) for a in (terms.indices, terms.indptr, terms.data)
        )
        return F.embedding_bag(columns.long(), table, starts[:-1].long(), mode="sum", per_sample_weights=values)

    def features(self, batch: Batch) -> Tensor:
        """[texts, inputs]: the encoder's vector, the singular coordinates, the class directions, the specialists'."""
        terms = self.term_weights(batch.texts)
        semantic = self._projected(terms, self.singular)
        if not self.options.vector:
            semantic = F.normalize(semantic)
        vectors = [F.normalize((batch.vectors - self.centre) / self.spread)] if self.options.vector else []
        answers = [specialist.features(batch) for specialist in self.specialists.members]
        return torch.cat([*vectors, semantic, self._projected(terms, self.directions), *answers], 1)

    def outputs(self, features: Tensor) -> Tensor:
        squares = (features**2).sum(1, keepdim=True) - 2 * features @ self.centres.T + (self.centres**2).sum(1)
        weights = self.weights.float()
        return weights[0] + torch.exp(-squares / self.widths.float() ** 2) @ weights[1:]

    def logits(self, batch: Batch) -> Tensor:
        return self.outputs(self.features(batch))

    @property
    def units(self) -> int:
        return len(self.centres)

    def network(self) -> Network:
        return Network(*(part.cpu().numpy().copy() for part in (self.centres, self.widths, self.weights)))

    def novelty(self) -> Novelty:
        o, (closest, _, farthest) = self.options, self.distances.tolist()
        return Novelty(o.least_error, o.least_rms, o.window, o.decay, farthest, closest)

    def hyperparameters(self, memory: int = 0) -> Hyperparameters:
        o = self.options
        width = o.breadth * float(self.distances[1]) if o.learning == "stream" else 0.0
        return Hyperparameters(o.most_units, width, o.noise, 1.0, o.unit_rate, o.balance, memory, o.overlap)

    def twin(self) -> "TopicModel":
        """A model that shares this one's tensors, and can adopt another network while this one serves."""
        model = copy.copy(self)
        model._buffers = dict(self._buffers)
        return model

    def adopt(self, labels: Sequence[str], network: Network) -> None:
        """Takes a copy of a network, whose labels begin with the present ones."""
        self.labels = list(labels)
        parts = (network.centres, network.widths, network.weights)
        self.centres, self.widths, self.weights = (torch.tensor(part, device=self.device) for part in parts)
        self.scale = self.scale[:1].repeat(len(labels))
        self.shift = F.pad(self.shift, (0, len(labels) - len(self.shift)))

    def adopt_learner(self, labels: Sequence[str], ran: Ran) -> None:
        """The same, with what it takes to go on learning."""
        self.adopt(labels, ran.network)
        self.covariance, self.counts = torch.tensor(ran.filter.covariance), torch.tensor(ran.counts)

    def attribute(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        return self.specialists.attribute(batch, labels, encoder, self._gradients)

    def _gradients(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """Gradient times input, over the terms and the tokens."""
        with torch.enable_grad():
            features = self.features(batch).detach().requires_grad_()
            (slopes,) = torch.autograd.grad(self.outputs(features)[range(len(batch)), list(labels)].sum(), features)
        sizes = [len(self.centre), self.singular.shape[1], self.directions.shape[1]]
        by_vector, by_singular, by_direction = slopes[:, : sum(sizes)].split(sizes, 1)
        if encoder is None:
            weights = [np.zeros(len(text), np.float32) for text in batch.texts]
        else:
            by_vector = (
                by_vector / self.spread / ((batch.vectors - self.centre) / self.spread).norm(dim=1, keepdim=True)
            )
            by_piece = by_vector[batch.owners] * batch.shares[:, None].to(self.device)
            weights = batch.character_weights(batch.token_pulls(by_piece, self.centre), encoder)
        terms = self.term_weights(batch.texts)
        for row, text in enumerate(batch.texts):
            spans = [(a, b) for a, b in term_spans(text, self.options.terms) if text[a:b] in self.columns]
            columns = torch.tensor([self.columns[text[a:b]] for a, b in spans], dtype=torch.long)
            pulls = self.directions[columns] @ by_direction[row]
            frequent = columns < len(self.singular)
            pulls[frequent] += self.singular[columns[frequent]] @ by_singular[row]
            share = terms[[row]].toarray()[0, columns.numpy()] / np.bincount(columns.numpy())[columns.numpy()]
            spread(weights[row], spans, (pulls.cpu().numpy() * share).tolist())
        return weights
