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

from starters.augmentation import Augmenter
from starters.heads import Recipe, keep_one_tuning
from starters.held_out import EVERYDAY, SEEN_SOURCES, UNSEEN_SOURCES, Kind
from starters.mixture import QUOTAS
from starters.sources import Post, Split, posts
from textsift.data.examples import Example
from textsift.models.bundle import Bundle, BundleLoader, write_bundle
from textsift.models.encoder.encoder import Packed
from textsift.models.engine import Engine
from textsift.models.labelled.exit import Exit
from textsift.models.results import is_grave
from textsift.models.text.normalise import normalise
from textsift.models.text.pieces import WHOLE_BYTES, capped, chunks, is_short, sentences
from textsift.train.anchors import anchors_for
from textsift.train.featurizer import Featurizer

log = logging.getLogger(__name__)

_UNLABELLED, _LABELLED, _WRITTEN = 2500, 1500, 20_000  # posts of each corpus. The first are new to the models
_HIDDEN, _HIDDEN_SPAM, _HIDDEN_CLEAN = 24_000, 10_000, 20_000  # posts that are learned among harmless ones
_SENTENCES = 0.12  # the share of the pieces whose sentences are learned too
_EPOCHS, _BATCH, _RATE = 4, 128, 2e-3
_FOCUS = -2.0  # the logit around which errors count the most
# The shares of the whole model's flags that an exit may lose on the dev halves.
_LOSS, _GRAVE_LOSS = 0.0035, 0.003
_LEAST_MARGIN = 1.5  # between a label's limit and the logit at which it is flagged
_BURIED, _LONGEST_FILLER = 120, 200  # posts of each kind, and bytes
_SLICE = 512
_HARMFUL = [kind for kind in (*UNSEEN_SOURCES, *SEEN_SOURCES) if kind.harm]


@dataclass(frozen=True)
class Lesson:
    """What an exit reads of some texts, and what its model says of them."""

    early: Packed  # a row for each text
    wording: Tensor  # [texts, any number]
    logits: Tensor  # [texts, the exit's labels]


def _labels(bundle: Bundle) -> list[str]:
    return [label for label in bundle.model.labels if label != "ham"]


@torch.no_grad()
def lessons(bundles: Mapping[str, Bundle], texts: Sequence[str]) -> dict[str, Lesson]:
    """For normalised texts, and models that have one encoder and no exit yet. Long texts are left out."""
    engine, early, texts = Engine(bundles), [], list(filter(is_short, texts))
    found: dict[str, list[tuple[Tensor, Tensor]]] = {name: [] for name in bundles}
    for start in range(0, len(texts), _SLICE):
        for name, batch in engine.batches(dict.fromkeys(bundles, texts[start : start + _SLICE])).items():
            model = bundles[name].model
            scores = torch.from_numpy(model.predict(batch).scores)[:, -len(_labels(bundles[name])) :]
            found[name].append((model.wording(batch.pieces, batch.counter).cpu(), scores.logit(1e-5)))
        states = batch.early().states
        early.append(Packed(states.values.half().cpu(), states.lengths))
    joined, columns = Packed.joined(early), {name: map(torch.cat, zip(*found[name], strict=True)) for name in found}
    return {name: Lesson(joined, wording, logits) for name, (wording, logits) in columns.items()}


def training_pieces(root: Path) -> list[str]:
    some, draw = [], random.Random(0)
    for corpus in QUOTAS:
        every = posts(root, corpus, "train")
        some += [post for post in every if post.labelled][: _WRITTEN if corpus.startswith("written") else _LABELLED]
        some += [post for post in every if not post.labelled][-_UNLABELLED:]
    pieces, augmenter = [], Augmenter(some, seed=0)
    for text in (normalise(capped(post.text)) for post in map(augmenter, some)):
        start, end = draw.choice(chunks(text))
        pieces.append(piece := text[start:end])
        if draw.random() < _SENTENCES:
            pieces += [piece[a:b] for a, b in sentences(piece, 160, fewest=2)]
    pieces += [normalise(augmenter.buried(post).text) for post in _to_hide(some, draw)]
    return list(dict.fromkeys(pieces))


def _to_hide(some: Sequence[Post], draw: random.Random) -> list[Post]:
    """Harmless ones are among them, so that length says nothing."""
    short = [post for post in some if len(post.text.encode()) <= WHOLE_BYTES // 2]
    harmful, clean = [post for post in short if post.harmful], [post for post in short if post.clean]
    spam = [post for post in harmful if "spam" in post.harms]
    return draw.sample(harmful, _HIDDEN) + draw.choices(spam, k=_HIDDEN_SPAM) + draw.sample(clean, _HIDDEN_CLEAN)


def fitted(lesson: Lesson) -> Exit:
    torch.manual_seed(0)
    door = Exit(lesson.early.values.shape[1], lesson.wording.shape[1], lesson.logits.shape[1])
    door.output.bias.data = lesson.logits.mean(0)
    batches = [rows for _ in range(_EPOCHS) for rows in torch.randperm(len(lesson.logits)).split(_BATCH)]
    optimiser = torch.optim.AdamW(door.parameters(), _RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, len(batches), pct_start=0.1)
    for rows in batches:
        guesses = door(lesson.early.take(rows), lesson.wording[rows])
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(guesses - _FOCUS, (lesson.logits[rows] - _FOCUS).sigmoid()).backward()
        optimiser.step()
        schedule.step()
    return door.eval().requires_grad_(False).half().float()  # as it is stored


def guessed(door: Exit, lesson: Lesson) -> Tensor:
    """[texts, labels]"""
    slices = torch.arange(len(lesson.wording)).split(_SLICE)
    return torch.cat([door(lesson.early.take(rows), lesson.wording[rows]) for rows in slices])


def limits_for(bundle: Bundle, guesses: Tensor, logits: Tensor) -> Tensor:
    """The highest at which few enough flags are lost. The grave labels keep a margin of their own."""
    labels, reviewed = _labels(bundle), {entry.label: entry.review for entry in bundle.manifest.policy or []}
    cuts = torch.tensor([reviewed.get(label) or bundle.model.thresholds.get(label, 0.5) for label in labels]).logit()
    grave, flags = torch.tensor(list(map(is_grave, labels))), logits >= cuts
    limits = cuts - _LEAST_MARGIN
    for columns, share in ((torch.ones_like(grave), _LOSS), (grave, _GRAVE_LOSS)):
        flagged = guesses[flags[:, columns].any(1)]
        while (flagged < limits).all(1).sum() > share * len(flagged):
            limits[columns] -= 0.05
    return limits


def dev_texts(root: Path) -> list[str]:
    """Violations, alone and buried, and everyday posts, of which some are flagged too."""
    kinds = [*_HARMFUL, *(Kind(language, corpora) for language, corpora in EVERYDAY.items())]
    texts = [text for kind in kinds for text in kind.texts(root, "dev")]
    texts += [post.text for corpus in QUOTAS for post in posts(root, corpus, "dev")[:400] if post.harmful]
    return list(dict.fromkeys([*(normalise(capped(text)) for text in texts), *buried_texts(root)]))


def buried_texts(root: Path, split: Split = "dev") -> list[str]:
    """Harmful posts after harmless ones, where an exit most easily overlooks them."""
    fillers = {language: Kind(language, corpora).texts(root, split) for language, corpora in EVERYDAY.items()}
    texts, draw = [], random.Random(0)
    for kind in (kind for kind in _HARMFUL if kind.harm != "any"):
        pool = [text for text in fillers[kind.name.split()[0]] if len(text.encode()) <= _LONGEST_FILLER]
        some = kind.texts(root, split)[:_BURIED]
        texts += [" ".join([*draw.sample(pool, count), text]) for text in some for count in (2, 5)]
    return list(dict.fromkeys(normalise(capped(text)) for text in texts))


def store(bundle: Bundle, door: Exit, rows: Sequence[Example], folder: Path) -> None:
    """Writes the bundle anew, with the exit. The anchors are chosen from its training `rows`."""
    model, manifest, featurizer = bundle.model, bundle.manifest, Featurizer(bundle.encoder)
    model.anchors = anchors_for(model, featurizer, rows)
    model.exit = door.to(model.device)
    door.anchors = anchors_for(model, featurizer, rows)
    shutil.rmtree(folder)
    write_bundle(folder, model, bundle.encoder, manifest.training, manifest.scores, manifest.policy)


def add_exits(recipe: Recipe, folder: Path) -> None:
    """Replaces those that the starters in the folder have. Their policy must be final, since it sets the limits."""
    loader = BundleLoader(recipe.encoder.device, runtime="int8")
    bundles = {kind: loader.open(folder / kind, early_exit=False) for kind in ("spam", "labels")}
    taught, tried = (lessons(bundles, texts(recipe.root)) for texts in (training_pieces, dev_texts))
    for kind, bundle in bundles.items():
        door = fitted(taught[kind])
        door.limits = limits_for(bundle, guessed(door, tried[kind]), tried[kind].logits)
        log.info("%s: %.0f%% of the pieces leave early", kind, 100 * _share_leaving(door, taught[kind]))
        store(bundle, door, recipe.examples(kind), folder / kind)
    keep_one_tuning(folder)


def _share_leaving(door: Exit, lesson: Lesson) -> float:
    return 1 - len(door.in_doubt(guessed(door, lesson))) / len(lesson.logits)
