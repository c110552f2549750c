"""The sequence-generating Transformer paper's experiment, with the models that it compares itself to."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.svm import LinearSVC
from torch import Tensor, nn

from benchmarks.accuracy.bench import PAGE, Bench, scored, tf_idf
from benchmarks.tables import publish, show
from textsift.data.examples import Example, by_frequency, truth_of
from textsift.models.encoder.encoder import Packed
from textsift.models.labels.decoder import Memory
from textsift.models.labels.model import LabelsModel
from textsift.models.labels.options import PAPER, LabelsOptions
from textsift.models.labels.search import Found, Past, beam_search
from textsift.models.model import Flags
from textsift.train.dataset import Dataset
from textsift.train.evaluation import predict_batch, prepared
from textsift.train.featurizer import Featurizer, slices
from textsift.train.recipes import labels as recipe

CORPUS = "events-zh"
# A third of the width and of the epochs, with a learning rate to make up for them.
REDUCED = {"width": 100, "epochs": 6, "rate": 0.003}
VARIANTS: dict[str, dict[str, Any]] = {
    "Transformer encoder, positions inside": {},
    "Transformer encoder, learned positions inside": {"positions": "learned"},
    "Transformer encoder, positions outside": {"positions": "outside"},
    "GRU encoder, positions inside": {"reader": "gru"},
}


class GruDecoder(nn.Module):
    """Two GRU layers with attention, behind the Transformer decoder's interface."""

    def __init__(self, labels: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(labels + 1, width)
        self.gru = nn.GRU(width, width, 2, batch_first=True, dropout=0.1)
        self.query = nn.Linear(width, width)
        self.out = nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.Dropout(0.1), nn.Linear(width, labels + 1))

    def remember(self, states: Tensor, mask: Tensor) -> Memory:
        return [mask[:, None], states, (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)]

    def _logits(self, x: Tensor, memory: Memory) -> Tensor:
        context = F.scaled_dot_product_attention(self.query(x), memory[1], memory[1], attn_mask=memory[0])
        return self.out(torch.cat([x, context], -1))

    def forward(self, sequences: Tensor, memory: Memory) -> Tensor:
        return self._logits(self.gru(self.embed(sequences), memory[2].tanh().repeat(2, 1, 1))[0], memory)

    def step(self, every: Memory, last: Tensor, index: int, owners: Tensor | None, past: Past) -> tuple[Tensor, Past]:
        memory = every if owners is None else [part[owners] for part in every]
        hidden = past[0].transpose(0, 1).contiguous() if past else memory[2].tanh().repeat(2, 1, 1)
        x, hidden = self.gru(self.embed(last[:, None]), hidden)
        return self._logits(x, memory)[:, 0], [hidden.transpose(0, 1)]

    @torch.no_grad()
    def search(self, model: LabelsModel, passages: Packed) -> Found:
        """Takes the place of the model's own search, which knows only the Transformer decoder."""
        step, o = partial(self.step, model.remember(passages)), model.options
        return beam_search(step, len(passages.lengths), len(model.labels), model.device, o.beam, o.most_labels, o.floor)


class NoDecoder(nn.Module):
    """The encoder alone: a sigmoid for each label, on the greatest of its states."""

    def __init__(self, labels: int, width: int) -> None:
        super().__init__()
        self.out = nn.Linear(width, labels)
        nn.init.constant_(self.out.bias, -4.0)

    def remember(self, states: Tensor, mask: Tensor) -> Memory:
        return [self.out(states.masked_fill(~mask[..., None], -torch.inf).amax(1))]


def _sigmoid_loss(model: LabelsModel, passages: Packed, truth: Tensor, judged: Tensor, weights: Tensor) -> Tensor:
    logits = model.remember(passages)[0]
    return F.binary_cross_entropy_with_logits(logits, truth.to(logits), reduction="sum") / len(truth)


def _at_least_best(margins: Any) -> Flags:
    return (margins > 0) | (margins == margins.max(1, keepdims=True))


def _neural(
    bench: Bench, changes: Mapping[str, Any], decoder: Any, training: Sequence[Example], test: Sequence[Example]
) -> tuple[Flags, float]:
    torch.manual_seed(0)
    texts = prepared(training)
    options = recipe.settle(
        LabelsOptions.model_validate({**PAPER, **({} if bench.full else REDUCED), **changes}), texts, training
    )
    dataset = Dataset(
        training, Featurizer(None).read(texts, options, False), by_frequency(training), bench.loader.device
    )
    model = recipe.build(options, dataset)
    if decoder:
        model.decoder = decoder(len(dataset.labels), options.width).to(dataset.device)
    started = time.process_time()
    recipe.fit(model, dataset, _sigmoid_loss if decoder is NoDecoder else recipe.sequence_loss)
    seconds = time.process_time() - started
    batch = Featurizer(None).read(prepared(test), options, False)
    if isinstance(model.decoder, GruDecoder):
        vars(model)["_search"] = partial(model.decoder.search, model)
    if decoder is not NoDecoder:
        return predict_batch(model, batch).chosen, seconds
    with torch.no_grad():
        margins = torch.cat([model.remember(model.passages(part).tokens)[0] for part in slices(batch)])
    return _at_least_best(margins.cpu().numpy()), seconds


def _linear(training: Sequence[Example], test: Sequence[Example]) -> Iterator[tuple[str, Flags]]:
    known, unseen = tf_idf(CORPUS, training, test)
    truth = truth_of(training, by_frequency(training))[0].astype(int)
    yield (
        "binary relevance",
        _at_least_best(OneVsRestClassifier(LinearSVC()).fit(known, truth).decision_function(unseen)),
    )
    orders = [None, *["random"] * 4]
    chains = [
        ClassifierChain(LinearSVC(), order=o, random_state=i).fit(known, truth).decision_function(unseen)
        for i, o in enumerate(orders)
    ]
    yield "classifier chain", _at_least_best(chains[0])
    yield "ensemble of 5 chains", _at_least_best(np.mean(chains, 0))


def paper_labels(bench: Bench) -> None:
    training, test = bench.examples(CORPUS, "train"), bench.examples(CORPUS, "test")
    models = [(name, changes, None) for name, changes in VARIANTS.items()]
    others: list[tuple[str, dict[str, Any], Any]] = [
        ("Transformer encoder, GRU decoder", {}, GruDecoder),
        ("Transformer encoder alone", {}, NoDecoder),
    ]
    results: dict[str, tuple[Flags, object]] = {name: (chosen, "") for name, chosen in _linear(training, test)}
    for name, changes, decoder in (*others, *models):
        chosen, seconds = _neural(bench, changes, decoder, training, test)
        results[name] = chosen, round(seconds)
    rows = []
    for name, (chosen, cost) in reversed(results.items()):
        s = scored(by_frequency(training), test, chosen)
        rows.append((name, s["instance_f1"], s["label_f1"], f"{s['hamming_loss']:.4f}", cost))
    headings = [CORPUS, "instance-F1", "label-F1", "Hamming loss", "training, CPU s"]
    show("paper-labels in full", headings, rows)
    publish(PAGE, "paper-labels", headings[:3], (row[:3] for row in rows))
