"""Gives the spam and label starters their early exits, which learn each one's own scores and need no labels."""

import logging
import random
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from starters.exit_texts import dev_texts, training_pieces
from starters.heads import Recipe, keep_one_tuning
from textsift.data.examples import Example
from textsift.models.bundle import Bundle, BundleLoader, write_bundle
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.encoder.network import Part
from textsift.models.engine import Engine
from textsift.models.labelled.exit import EXIT_STAGES, Exit, Exits
from textsift.models.results import is_grave
from textsift.models.text.pieces import is_short
from textsift.train.anchors import anchors_for
from textsift.train.featurizer import Featurizer

log = logging.getLogger(__name__)

_EPOCHS, _BATCH, _RATE = 5, 128, 2e-3
_FOCUS = -2.0  # the logit around which errors count the most
_NEARLY = 0.4  # a text that clears an exit by a smaller logit is learned by the next one too
# The shares of the whole model's flags, and of its grave ones, that may be lost on the dev halves up to each stage.
_LOSSES = {Part.EARLY: (0.003, 0.003), Part.MIDDLE: (0.004, 0.003)}
_LEAST_MARGIN = 1.5  # between a label's limit and the logit at which it is flagged
_SLICE = 1024


@dataclass(frozen=True)
class Lesson:
    """What the exits read of some texts, and what their models say of them."""

    states: Packed  # a row for each text
    wording: dict[str, Tensor]  # by model, [texts, any number]
    logits: dict[str, Tensor]  # by model, [texts, the exits' labels]

    def take(self, rows: Tensor) -> "Lesson":
        wording, logits = ({name: each[name][rows] for name in each} for each in (self.wording, self.logits))
        return Lesson(self.states.take(rows), wording, logits)

    def after(self, stage: Part, encoder: Encoder) -> "Lesson":
        """With the states of the next stage."""
        given = self.states.values.to(encoder.network.norm.weight)
        return Lesson(_kept(encoder.run(stage, Packed(given, self.states.lengths))), self.wording, self.logits)


def _kept(states: Packed) -> Packed:
    return Packed(states.values.half().cpu(), states.lengths)


def _labels(bundle: Bundle) -> list[str]:
    return [label for label in bundle.model.labels if label != "ham"]


@torch.no_grad()
def lessons(bundles: Mapping[str, Bundle], texts: Sequence[str]) -> list[Lesson]:
    """With early states, for normalised texts and models that have one encoder and no exits. Long texts are left out.

    They stay in slices, since joining them would take twice the memory.
    """
    engine, found, texts = Engine(bundles), [], list(filter(is_short, texts))
    for start in range(0, len(texts), _SLICE):
        wording, logits = {}, {}
        for name, batch in engine.batches(dict.fromkeys(bundles, texts[start : start + _SLICE])).items():
            model = bundles[name].model
            scores = torch.from_numpy(model.predict(batch).scores)[:, -len(_labels(bundles[name])) :]
            wording[name], logits[name] = model.wording(batch.pieces, batch.counter).cpu(), scores.logit(1e-5)
        found.append(Lesson(_kept(batch.early().states), wording, logits))
    return found


def fitted(name: str, taught: Sequence[Lesson], rows: Sequence[Tensor]) -> Exit:
    """For one model, on those rows of each lesson."""
    torch.manual_seed(0)
    first = taught[0]
    door = Exit(first.states.values.shape[1], first.wording[name].shape[1], first.logits[name].shape[1])
    door.output.bias.data = first.logits[name].mean(0)
    batches, draw = [], random.Random(0)
    for _ in range(_EPOCHS):
        epoch = [
            (lesson, batch)
            for lesson, some in zip(taught, rows, strict=True)
            if len(some)
            for batch in some[torch.randperm(len(some))].tensor_split(max(round(len(some) / _BATCH), 1))
        ]
        batches += draw.sample(epoch, len(epoch))
    optimiser = torch.optim.AdamW(door.parameters(), _RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, len(batches), pct_start=0.1)
    for lesson, batch in batches:
        guesses, logits = door(lesson.states.take(batch), lesson.wording[name][batch]), lesson.logits[name][batch]
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(guesses - _FOCUS, (logits - _FOCUS).sigmoid()).backward()
        optimiser.step()
        schedule.step()
    return door.eval().requires_grad_(False).half().float()  # as it is stored


def set_limits(door: Exit, name: str, bundle: Bundle, tried: Sequence[Lesson], gone: Tensor, stage: Part) -> Tensor:
    """The highest at which few enough flags are lost. The grave labels keep a margin of their own.

    `gone` marks the texts that left by an earlier exit. Returns the same, with those that leave by this one.
    """
    labels, reviewed = _labels(bundle), {entry.label: entry.review for entry in bundle.manifest.policy or []}
    cuts = torch.tensor([reviewed.get(label) or bundle.model.thresholds.get(label, 0.5) for label in labels]).logit()
    guesses = torch.cat([door(lesson.states, lesson.wording[name]) for lesson in tried])
    grave, flags = torch.tensor(list(map(is_grave, labels))), torch.cat([each.logits[name] for each in tried]) >= cuts
    door.limits = cuts - _LEAST_MARGIN
    for columns, share in zip((torch.ones_like(grave), grave), _LOSSES[stage], strict=True):
        flagged = flags[:, columns].any(1)
        while (gone | door.clears(guesses))[flagged].sum() > share * flagged.sum():
            door.limits[columns] -= 0.05
    return gone | door.clears(guesses)


def trained(bundles: Mapping[str, Bundle], taught: list[Lesson], tried: list[Lesson]) -> dict[str, Exits]:
    """Each later exit learns only the texts that may reach it. To save memory, the lists of lessons are used up."""
    (encoder,) = {bundle.encoder for bundle in bundles.values() if bundle.encoder}
    doors: dict[str, list[Exit]] = {name: [] for name in bundles}
    rows = {name: [torch.arange(len(lesson.states.lengths)) for lesson in taught] for name in bundles}
    gone = {name: torch.zeros(sum(len(each.states.lengths) for each in tried), dtype=torch.bool) for name in bundles}
    for stage in EXIT_STAGES:
        if stage.takes_states:
            tried[:] = [lesson.after(stage, encoder) for lesson in tried]
            for i, lesson in enumerate(taught):
                guesses = {name: some[-1](lesson.states, lesson.wording[name]) for name, some in doors.items()}
                stay = torch.stack([~doors[name][-1].clears(guesses[name] + _NEARLY) for name in doors])
                taught[i] = lesson.take(stay.any(0).nonzero()[:, 0]).after(stage, encoder)
                for name, own in zip(doors, stay[:, stay.any(0)], strict=True):
                    rows[name][i] = own.nonzero()[:, 0]
        for name, bundle in bundles.items():
            doors[name].append(door := fitted(name, taught, rows[name]))
            gone[name] = set_limits(door, name, bundle, tried, gone[name], stage)
            log.info("%s: %.0f%% of the dev texts have left after %s", name, 100 * gone[name].float().mean(), stage)
    return {name: Exits(some) for name, some in doors.items()}


def store(bundle: Bundle, exits: Exits, rows: Sequence[Example], folder: Path) -> None:
    """Writes the bundle anew, with the exits. The anchors are chosen from its training `rows`."""
    model, manifest, featurizer = bundle.model, bundle.manifest, Featurizer(bundle.encoder)
    model.anchors = anchors_for(model, featurizer, rows)
    model.exits = exits.to(model.device)
    exits.anchors = anchors_for(model, featurizer, rows)
    shutil.rmtree(folder)
    write_bundle(folder, model, bundle.encoder, manifest.training, manifest.scores, manifest.policy)


def add_exits(recipe: Recipe, folder: Path) -> None:
    """Replaces those that the starters in the folder have. Their policy must be final, since it sets the limits."""
    loader = BundleLoader(recipe.encoder.device, runtime="int8")
    bundles = {kind: loader.open(folder / kind, early_exit=False) for kind in ("spam", "labels")}
    taught, tried = (lessons(bundles, texts(recipe.root)) for texts in (training_pieces, dev_texts))
    for kind, exits in trained(bundles, taught, tried).items():
        store(bundles[kind], exits, recipe.examples(kind), folder / kind)
    keep_one_tuning(folder)
