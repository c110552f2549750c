"""From examples to a bundle: hold some out, fit, calibrate, pick thresholds, score, and write."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from pydantic import ValidationError

from textsift.data.examples import Example, by_frequency, hold_out, truth_of
from textsift.errors import UsageError
from textsift.models.bundle import Bundle, BundleLoader, write_bundle
from textsift.models.corrections.model import CorrectedModel
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.pretrained import DEFAULT_LAYERS, DEFAULT_NAME
from textsift.models.kinds import KINDS
from textsift.models.manifest import PolicyEntry
from textsift.models.model import Model, Options, Prediction, model_class
from textsift.train import calibration
from textsift.train.anchors import anchors_for
from textsift.train.continuation import parent as inheritance
from textsift.train.continuation.rehearsal import rehearsal_posts, undisputed
from textsift.train.continuation.steps import Continuation
from textsift.train.dataset import Dataset
from textsift.train.evaluation import measure, predict_batch, prepared
from textsift.train.featurizer import Featurizer, slices
from textsift.train.fine_tuning import fine_tune
from textsift.train.policy import Target, entry_for
from textsift.train.recipes import RECIPES

log = logging.getLogger(__name__)

_MOST_HELD_OUT = 5000
_SMALL_FILE = 2000  # rows


@dataclass(frozen=True)
class TrainingConfig:
    """All that `textsift train` is told, apart from the files.

    >>> TrainingConfig("spam", options={"epochs": "3"}).model_options().epochs
    3
    """

    kind: str
    paper: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # these beat the preset's
    encoder: str | None = None
    layers: int | None = None
    encoder_of: str | None = None  # a bundle whose encoder to share
    fine_tune: int = 0  # epochs
    glove: Path | None = None
    target_precision: float | None = None
    policy: Target | None = None
    held_out: float = 0.1
    seed: int = 0
    cache: Path | None = None
    start_from: str | None = None  # a bundle to go on from

    def model_options(self) -> Options:
        options_type, recipe = model_class(self.kind).options_type, RECIPES[self.kind]
        try:
            options = options_type.model_validate({**(recipe.paper_options if self.paper else {}), **self.options})
        except ValidationError as error:
            first, known = error.errors()[0], ", ".join(options_type.model_fields)
            cause = f"not an option; {self.kind} has {known}" if first["type"] == "extra_forbidden" else first["msg"]
            raise UsageError(f"--set {first['loc'][0]}: {cause}") from error
        if self.start_from and (self.paper or self.layers or self.encoder_of or self.fine_tune or self.glove):
            raise UsageError(
                "--start-from keeps its bundle's model and encoder; "
                "leave out --preset, --encoder-layers, --encoder-of, --fine-tune and --glove"
            )
        if self.fine_tune and (not recipe.loss or not options.reads_encoder):
            raise UsageError("--fine-tune is for spam and label models that read the pretrained encoder")
        if self.encoder_of and (self.layers or not options.reads_encoder):
            raise UsageError("--encoder-of is for models that read an encoder, and takes all of its layers")
        if self.policy and not KINDS[self.kind].finds_harm:
            raise UsageError("--review-precision and --block-precision are for spam and label models")
        if self.policy and self.policy.block is not None and (self.policy.review or 0) > self.policy.block:
            raise UsageError("--review-precision is above --block-precision")
        if self.glove and (not recipe.load_word_vectors or options.reads_encoder):
            raise UsageError("--glove is for label models that learn word vectors: use it with --preset paper")
        return options

    def load_encoder(self, loader: BundleLoader) -> Encoder:
        if self.encoder_of:
            if (encoder := loader.open(self.encoder_of).encoder) is None:
                raise UsageError(f"--encoder-of: the bundle {self.encoder_of} has no encoder")
            return encoder
        if self.paper and (paper_encoder := RECIPES[self.kind].paper_encoder):
            return loader.encoders.pretrained(self.encoder or paper_encoder, self.layers)
        return loader.encoders.pretrained(self.encoder or DEFAULT_NAME, self.layers or DEFAULT_LAYERS)


@dataclass(frozen=True)
class Trained:
    """A trained model, with all that its bundle will hold."""

    model: Model
    encoder: Encoder | None
    config: TrainingConfig
    rows: dict[str, int]
    scores: dict[str, Any]  # on the held-out rows
    policy: list[PolicyEntry] | None = None
    held_out_prediction: Prediction | None = None
    parent: Bundle | None = None

    def save(self, folder: Path, sources: Sequence[str]) -> None:
        config = self.config
        training = {
            "sources": list(sources),
            **self.rows,
            "preset": "paper" if config.paper else "default",
            "seed": config.seed,
            "fine_tune_epochs": config.fine_tune,
            "target_precision": config.target_precision,
        }
        if self.parent:
            training["preset"] = self.parent.manifest.training.get("preset")
            training |= {"parent": self.parent.version, "parent_name": Path(str(config.start_from)).absolute().name}
        write_bundle(folder, self.model, self.encoder, training, self.scores, self.policy)


def train(
    config: TrainingConfig, examples: Sequence[Example], loader: BundleLoader, dev: Sequence[Example] = ()
) -> Trained:
    """Trains a model as the configuration says. The `dev` rows, if there are any, serve as the held-out rows."""
    options = config.model_options()
    if config.start_from:
        return train_from(loader.open(config.start_from, early_exit=False), config, examples, loader.device, dev)
    encoder = config.load_encoder(loader) if options.reads_encoder else None
    return train_on(encoder, config, examples, loader.device, dev)


def train_on(
    encoder: Encoder | None,
    config: TrainingConfig,
    examples: Sequence[Example],
    device: torch.device,
    dev: Sequence[Example] = (),
) -> Trained:
    """Trains a model from nothing, on an encoder that is already loaded."""
    options, recipe = config.model_options(), RECIPES[config.kind]
    names = by_frequency(examples) if KINDS[config.kind].multi_label else sorted(by_frequency(examples))
    own_split = not dev
    examples, dev = _split(config, examples, dev, names)
    featurizer = Featurizer(encoder, config.cache)
    texts = prepared(examples)
    options = recipe.settle(options, texts, examples)
    pooled = not model_class(config.kind).reads_tokens
    dataset = Dataset(examples, featurizer.read(texts, options, pooled), names, device)
    torch.manual_seed(config.seed)
    model = recipe.build(options, dataset)
    if config.glove and recipe.load_word_vectors:
        covered = recipe.load_word_vectors(model, config.glove)
        log.info("%s has vectors for %d of %d words", config.glove, covered, len(model.vocabulary))
    recipe.fit(model, dataset)
    if config.fine_tune and featurizer.encoder and recipe.loss:
        featurizer = Featurizer(fine_tune(model, featurizer.encoder, dataset, recipe.loss, config.fine_tune))
    _as_stored(model, device)
    held_out = Dataset(dev, featurizer.read(prepared(dev), options, pooled), names, device)
    scores = finish(model, held_out, config.target_precision)
    prediction = predict_batch(model, held_out.batch)
    if own_split and config.target_precision is None:
        recipe.reclaim(model, dataset, held_out)
    if KINDS[config.kind].takes_corrections:
        model.anchors = anchors_for(model, featurizer, examples)
    policy = _policy(model, held_out, config.policy, names) if config.policy else None
    rows = {"rows": len(examples), "held_out_rows": len(dev)}
    return Trained(model, featurizer.encoder, config, rows, scores, policy, prediction)


def train_from(
    parent: Bundle,
    config: TrainingConfig,
    examples: Sequence[Example],
    device: torch.device,
    dev: Sequence[Example] = (),
) -> Trained:
    """Trains a model that goes on from a bundle. The new model reads its parent's encoder and text preparation."""
    old, steps = parent.model, _continuation(config, parent.manifest.kind)
    if isinstance(old, CorrectedModel):
        raise UsageError(
            f"--start-from: {config.start_from} holds corrections, which training cannot carry over; "
            "start from the bundle that they were made on, and add the file that `feedback export --rows` writes"
        )
    options = replace(config, options=inheritance.inherited_options(old, config.options, steps.adjustable))
    names, unjudged = inheritance.all_labels(old, examples), inheritance.unjudged_labels(old, examples)
    own_split = not dev
    examples, dev = _split(config, examples, dev, names)
    if len(examples) < 2:
        raise UsageError("there are too few rows to learn from; add more examples")
    featurizer = Featurizer(parent.encoder, config.cache, {} if len(examples) < _SMALL_FILE else None)

    def read(rows: Sequence[Example]) -> Dataset:
        batch = featurizer.read(prepared(rows, old.text_version), old.options, not old.reads_tokens)
        return Dataset(inheritance.with_unknown(rows, unjudged), batch, names, device)

    everything = read([*examples, *dev])
    dataset, held_out = (
        everything.part(range(len(examples))),
        everything.part(range(len(examples), len(everything.batch))),
    )
    rehearsal = undisputed(old, read(rehearsal_posts()).batch, dataset)

    def fitted(rows: Dataset) -> Model:
        torch.manual_seed(config.seed)
        model: Model = steps.fit(old, options.model_options(), rows, rehearsal)
        model.thresholds, model.text_version = old.thresholds | model.thresholds, old.text_version
        return _as_stored(model, device)

    model = fitted(dataset)
    if config.target_precision is not None:
        truth, judged = truth_of(held_out.examples, names)
        scores = predict_batch(model, held_out.batch).scores
        model.thresholds |= calibration.thresholds_for_precision(
            model, scores, truth, judged, config.target_precision, by_frequency(examples)
        )
        RECIPES[model.kind].obey_thresholds(model)
    prediction = predict_batch(model, held_out.batch)
    chosen = _policy(model, held_out, config.policy, by_frequency(examples)) if config.policy else []
    # A small file cannot spare its held-out rows. But thresholds for a precision hold only for the model they saw.
    if own_split and len(examples) < _SMALL_FILE and config.target_precision is None and not config.policy:
        model = fitted(everything)
    if KINDS[config.kind].takes_corrections:
        model.anchors = anchors_for(model, featurizer, dataset.examples, old)
    rows = {"rows": len(examples), "held_out_rows": len(dev)}
    policy = inheritance.inherited_policy(parent.manifest, names, chosen)
    measures = measure(names, model.multi_label, held_out.examples, prediction)
    return Trained(model, parent.encoder, config, rows, measures, policy, prediction, parent)


def _continuation(config: TrainingConfig, kind: str) -> Continuation:
    if kind != config.kind:
        raise UsageError(f"--start-from: {config.start_from} is a {kind} model, so use `textsift train {kind}`")
    if not (name := RECIPES[kind].continuation):
        raise UsageError(f"--start-from: a {kind} model can only be trained from nothing")
    return resolve_name(name)


def _split(
    config: TrainingConfig, examples: Sequence[Example], dev: Sequence[Example], labels: Sequence[str]
) -> tuple[Sequence[Example], Sequence[Example]]:
    """The rows to fit to, and the held-out rows."""
    if not dev:
        kept, held = hold_out(examples, min(config.held_out, _MOST_HELD_OUT / len(examples)), config.seed)
        examples, dev = [examples[row] for row in kept], [examples[row] for row in held]
    if strangers := set(by_frequency(dev)) - set(labels):
        raise UsageError(f"the dev rows have labels that no training row has: {', '.join(sorted(strangers))}")
    if not dev:
        raise UsageError("there are too few rows to hold any out; add more examples")
    return examples, dev


def _as_stored(model: Model, device: torch.device) -> Model:
    """Rounds the weights as the bundle will, so that the held-out rows are scored by the model that is served."""
    model.restore(model.stored())
    return model.to(device).eval().requires_grad_(False)


def _policy(model: Model, held_out: Dataset, target: Target, labels: Collection[str]) -> list[PolicyEntry]:
    wanted = set(labels) - {"ham"}
    columns = zip(model.labels, predict_batch(model, held_out.batch).scores.T, strict=True)
    entries = [entry_for(label, scores, held_out.examples, target) for label, scores in columns if label in wanted]
    if not any(entries):  # the bundle would allow everything
        raise UsageError("no threshold reaches that precision on the held-out rows; ask for less, or add harmless rows")
    return list(filter(None, entries))


def finish(model: Model, held_out: Dataset, target_precision: float | None) -> dict[str, Any]:
    """Everything that is learned from the held-out rows, and the scores on them."""
    recipe, (truth, judged) = RECIPES[model.kind], truth_of(held_out.examples, model.labels)
    recipe.before_calibration(model, held_out)
    logits = torch.cat([model.logits(part) for part in slices(held_out.batch)])
    calibration.calibrate(model, recipe.calibration, logits, truth, judged, held_out.weights)
    if target_precision is not None:
        scores = model.probabilities(logits)
        model.thresholds = calibration.thresholds_for_precision(model, scores, truth, judged, target_precision)
        recipe.obey_thresholds(model)
    recipe.after_calibration(model, held_out, target_precision is not None)
    return measure(model.labels, model.multi_label, held_out.examples, predict_batch(model, held_out.batch))
