"""The whole build: a trial without some corpora, more tuning with all of them, the three heads, and the cards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from starters import actions, cards
from starters.heads import Recipe, keep_one_tuning
from starters.mixture import mixture
from starters.served import Served
from starters.sources import MIXTURE
from starters.tuning import Tuner
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.pretrained import DEFAULT_LAYERS, DEFAULT_NAME, read_pretrained
from textsift.models.encoder.tuning import Tuning
from textsift.models.manifest import STARTERS

KINDS: tuple[str, ...] = ("spam", "labels", "topic")


@dataclass(frozen=True)
class Round:
    name: str
    corpora: Collection[str]
    epochs: Sequence[int]
    rate: float
    epoch_size: float  # as a share of the mixture's quotas
    size: float  # likewise, of the rows that its heads learn from


TRIAL = Round("trial", [corpus for corpus in MIXTURE if corpus not in actions.LEFT_OUT], [0], 3e-4, 1.0, 0.2)
FINAL = Round("final", list(MIXTURE), [1, 2], 3e-4, 0.75, 0.4)  # it goes on from the trial's weights


@dataclass(frozen=True)
class Build:
    root: Path
    work: Path  # keeps each round's weights and the encoder's output, so that a build can be taken up again
    device: torch.device
    kinds: Sequence[str] = KINDS

    def _weights(self, round: Round) -> Path:
        return self.work / f"{round.name}.safetensors"

    def tune(self, round: Round, after: Round | None = None) -> None:
        tuner = Tuner(Encoder(DEFAULT_NAME, *read_pretrained(DEFAULT_NAME, DEFAULT_LAYERS), self.device))
        learned = torch.nn.ModuleDict({"layers": tuner.layers, "heads": tuner.heads})
        if after:
            learned.load_state_dict(load_file(self._weights(after)))
        tuner.tune([mixture(self.root, round.corpora, epoch, round.epoch_size) for epoch in round.epochs], round.rate)
        save_file(learned.state_dict(), self._weights(round))

    def recipe(self, round: Round) -> Recipe:
        network, tokenizer = read_pretrained(DEFAULT_NAME, DEFAULT_LAYERS)
        weights = {name.removeprefix("layers."): t for name, t in load_file(self._weights(round)).items()}
        tuning = Tuning.between(network, weights)
        encoder = Encoder(DEFAULT_NAME, tuning.applied(network), tokenizer, self.device, tuning)
        encoder.use("int8")  # as it is served, and several times faster
        return Recipe(self.root, round.corpora, encoder, self.work, round.size)

    def tune_trial(self) -> None:
        self.tune(TRIAL)

    def score_trial(self) -> None:
        self.recipe(TRIAL).build(self.work / TRIAL.name, KINDS)
        actions.real_posts(self.root, Served(self.work / TRIAL.name), "trial")

    def tune_final(self) -> None:
        self.tune(FINAL, after=TRIAL)

    def heads(self) -> None:
        self.recipe(FINAL).build(STARTERS, self.kinds)
        keep_one_tuning(STARTERS)

    def cards(self) -> None:
        served = Served(STARTERS)
        for card in (actions.actions_card, cards.labels_card, cards.spam_card, cards.topic_card):
            card(self.root, served)


STEPS = {
    "tune-trial": Build.tune_trial,
    "score-trial": Build.score_trial,
    "tune": Build.tune_final,
    "heads": Build.heads,
    "cards": Build.cards,
}
