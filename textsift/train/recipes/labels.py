"""The recipe for the label decoder."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from sklearn.svm import LinearSVC
from torch import Tensor

from textsift.data.examples import Example, truth_of
from textsift.errors import UsageError
from textsift.models.batch import Batch, Floats
from textsift.models.encoder.encoder import Packed
from textsift.models.labels.model import LabelsModel
from textsift.models.labels.options import PAPER, LabelsOptions
from textsift.models.model import Flags
from textsift.models.text.pieces import chunks
from textsift.models.text.words import words
from textsift.train.calibration import Calibration, blend, thresholds_for_f1
from textsift.train.dataset import Dataset, epochs_for, shuffled_batches
from textsift.train.featurizer import slices
from textsift.train.lexicon import commonest_ngrams, ngram_matrix
from textsift.train.progress import track
from textsift.train.recipes.recipe import Recipe

_BATCH = 64
_MOST_WORDS = 50_000
_MOST_LINEAR_WEIGHTS = 6_000_000
_IGNORED = -100
_LENGTH_PENALTY = 0.3


def settle(options: LabelsOptions, texts: Sequence[str], examples: Sequence[Example]) -> LabelsOptions:
    """Fills in the options that depend on the training rows."""
    if options.probe:
        raise UsageError("a model that is trained from nothing has no probe")
    long = np.mean([len(text.encode()) for text in texts]) > 500
    epochs = options.epochs or int(np.clip(round(2400 * _BATCH / len(texts)), 4, 20))
    noise = 2 if epochs > 6 else 1  # many epochs get twice the dropout and rate, against overfitting
    if options.sentences and (options.passage > 1 or not options.reads_encoder):
        raise UsageError("--set sentences=true needs the pretrained reader, and a passage of 1")
    usual = int(min(np.percentile([len(chunks(text)) for text in texts], 85), 12))
    passage = options.passage or (1 if options.sentences else usual)
    always = all(example.labels for example in examples)
    # A model that has never seen a text with no label would give one to every idle sentence.
    usually = options.reads_encoder and passage == 1 and not always
    sentences = usually if options.sentences is None else options.sentences
    settled = {
        "epochs": epochs,
        "rate": options.rate or 0.001 * noise,
        "dropout": 0.1 * noise if options.dropout is None else options.dropout,
        "heads": options.heads or (10 if long else 5),
        "words": 0 if options.reads_encoder else options.words or (400 if long else 120),
        "passage": passage,
        "sentences": sentences,
        "length_penalty": _LENGTH_PENALTY * sentences if options.length_penalty is None else options.length_penalty,
        "most_labels": options.most_labels or max(len(example.labels) for example in examples),
        "at_least_one": always if options.at_least_one is None else options.at_least_one,
    }
    return options.model_copy(update=settled)


def build(options: LabelsOptions, dataset: Dataset) -> LabelsModel:
    counts = Counter(() if options.reads_encoder else (w for text in dataset.batch.texts for w in words(text)))
    vocabulary = [word for word, count in counts.most_common(_MOST_WORDS) if count > 1]
    lexicon = commonest_ngrams(dataset.batch.texts, min(options.ngrams, _MOST_LINEAR_WEIGHTS // len(dataset.labels)))
    model = LabelsModel(options.model_copy(update={"ngrams": len(lexicon)}), dataset.labels, vocabulary, dataset.width)
    if len(lexicon):
        lexicon.install(model)
    return model.to(dataset.device)


def load_glove(model: LabelsModel, path: Path) -> int:
    """Starts the word vectors from a GloVe text file, and returns how many words it covered."""
    table = model.get_parameter("reader.words.weight").data
    ids = {word: i for i, word in enumerate(model.vocabulary, 2)}
    found: dict[int, list[float]] = {}
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):  # noqa: B007
                word, *values = line.split() or [""]
                if word in ids and ids[word] not in found:
                    if len(values) != table.shape[1]:
                        raise ValueError(f"{len(values)} numbers, but the model is {table.shape[1]} wide; --set width")
                    found[ids[word]] = [float(value) for value in values]
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}, line {number}: {error}") from error
    if not found:
        raise UsageError(f"{path} has none of the training rows' words")
    vectors = torch.tensor(list(found.values()), device=table.device)
    table *= vectors.std()  # the other words start at the same scale
    table[list(found)] = vectors
    return len(found)


def sequence_loss(model: LabelsModel, passages: Packed, truth: Tensor, judged: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy of each label sequence. Labels written already, and those not judged, are out of the softmax."""
    end = len(model.labels)
    counts = truth.sum(1, keepdim=True)
    ordered = torch.where(truth, torch.arange(end), end).sort(1).values[:, : int(counts.max())]
    inputs, targets = F.pad(ordered, (1, 0), value=end), F.pad(ordered, (0, 1), value=end)
    targets = targets.masked_fill(torch.arange(targets.shape[1]) > counts, _IGNORED)
    barred = F.pad(F.one_hot(inputs, end + 1).cumsum(1).bool()[..., :end] | ~judged[:, None], (0, 1))
    logits = model.decoder(inputs.to(model.device), model.remember(passages))
    logits = logits.masked_fill(barred.to(model.device), -torch.inf)
    losses = F.cross_entropy(logits.transpose(1, 2), targets.to(model.device), ignore_index=_IGNORED, reduction="none")
    return (losses.sum(1) * weights.to(model.device)).mean()


def _first_passages(model: LabelsModel, batch: Batch) -> tuple[Packed, Tensor]:
    """Returns all passages, and the row of each text's first one.

    Training reads only that one, since a label does not say which passage of a long text it applies to.
    """
    passages = model.passages(batch)
    return passages.tokens, torch.searchsorted(passages.owners, torch.arange(len(batch)))


def dataset_loss(model: LabelsModel, dataset: Dataset) -> Tensor:
    passages, first = _first_passages(model, dataset.batch)
    truth, judged = map(torch.from_numpy, truth_of(dataset.examples, model.labels))
    return sequence_loss(model, passages.take(first), truth, judged, dataset.weights)


Loss = Callable[[LabelsModel, Packed, Tensor, Tensor, Tensor], Tensor]


def fit(model: LabelsModel, dataset: Dataset, loss: Loss = sequence_loss) -> None:
    options = model.options
    passages, first = _first_passages(model, dataset.batch)
    truth, judged = map(torch.from_numpy, truth_of(dataset.examples, model.labels))
    weights = dataset.weights
    epochs = epochs_for(len(first), _BATCH, options.epochs)
    batches = [rows for _ in range(epochs) for rows in shuffled_batches(passages.lengths[first], _BATCH)]
    decay = 0.05 if options.schedule == "cycle" else 0.0
    optimiser = torch.optim.AdamW(model.parameters(), options.rate, weight_decay=decay, fused=True)
    model.train()
    for step, rows in enumerate(track(batches, "Training")):
        done = (step + 1) / len(batches)
        pace = min(done / 0.05, 1.01 - done) if options.schedule == "cycle" else 0.9 ** int(done * options.epochs)
        optimiser.param_groups[0]["lr"] = options.rate * pace
        optimiser.zero_grad()
        loss(model, passages.take(first[rows]), truth[rows], judged[rows], weights[rows]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimiser.step()
    model.eval()
    if options.ngrams:
        _fit_linear(model, dataset)


def _fit_svm(model: LabelsModel, label: int, features: csr_array, truth: Flags, weights: Floats) -> None:
    """Fits one label's column of the linear model."""
    if len(np.unique(truth)) < 2:
        model.intercepts[label] = 1.0 if truth.any() else -1.0
        return
    # Half-way to balanced classes, or a rare label's margin would stay negative even where it applies.
    boost = (1 / truth.mean() - 1) ** 0.5
    svm = LinearSVC(C=0.3, tol=1e-2, dual=True, class_weight={False: 1, True: boost}, random_state=0)
    svm.fit(features, truth, weights)
    model.linear[:, label], model.intercepts[label] = torch.from_numpy(svm.coef_[0]), float(svm.intercept_[0])


def _fit_linear(model: LabelsModel, dataset: Dataset) -> None:
    """Fits an SVM for each label. If they were trained with the decoder, they would leave it little to learn."""
    features, weights = ngram_matrix(model, dataset.batch.texts), dataset.weights.numpy()
    truth, judged = truth_of(dataset.examples, model.labels)
    for i in track(range(len(model.labels)), "Weighing n-grams"):
        rows = np.flatnonzero(judged[:, i])
        _fit_svm(model, i, features[rows], truth[rows, i], weights[rows])


def fit_blend(model: LabelsModel, held_out: Dataset) -> None:
    """Fits how much the decoder and the linear model each count. Before this step, only the decoder does."""
    if model.options.ngrams:
        logits = torch.cat([model.logits(part) for part in slices(held_out.batch)])
        margins = torch.cat([model.wording(part.texts) for part in slices(held_out.batch)])
        model.blend = blend(logits, margins, *truth_of(held_out.examples, model.labels), held_out.weights)


def obey_thresholds(model: LabelsModel) -> None:
    probe = model.options.probe and model.options.probe.model_copy(update={"floor": None})
    specialists = tuple(one.model_copy(update={"floor": None}) for one in model.options.specialists)
    changes = {"decision": "thresholds", "at_least_one": False, "probe": probe, "specialists": specialists}
    model.options = model.options.model_copy(update=changes)


def settle_decision(model: LabelsModel, held_out: Dataset, targeted: bool) -> None:
    if not targeted:
        scores = np.vstack([model.predict(part).scores for part in slices(held_out.batch)])
        model.thresholds = thresholds_for_f1(model.labels, scores, *truth_of(held_out.examples, model.labels))


RECIPE = Recipe(
    settle=settle,
    build=build,
    load_word_vectors=load_glove,
    fit=fit,
    loss=dataset_loss,
    before_calibration=fit_blend,
    calibration=Calibration(own_scales=True),
    obey_thresholds=obey_thresholds,
    after_calibration=settle_decision,
    continuation="textsift.train.continuation.labels:CONTINUATION",
    paper_options=PAPER,
)
