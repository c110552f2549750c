"""The whole build: the teacher, its scores, the student, the three heads, their policy and exits, and the cards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from starters import actions, cards
from starters.exits import add_exits
from starters.heads import Recipe, keep_one_tuning
from starters.mixture import Shares, mixture
from starters.served import Served
from starters.teacher import Teacher
from starters.thresholds import write_policy
from starters.tuning import Schedule, Tuner
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.pretrained import DEFAULT_LAYERS, DEFAULT_NAME, fingerprint, read_pretrained
from textsift.models.encoder.tuning import Tuning
from textsift.models.manifest import STARTERS, TUNING

KINDS: tuple[str, ...] = ("spam", "labels", "topic")

_EPOCHS = 1
_SHARES = Shares(harmful=0.9, harmless=0.5, written=1.0, quotas=0.3)  # in each of the student's epochs
_SCHEDULE = Schedule(rate=1.5e-4, layer_decay=0.88)


@dataclass(frozen=True)
class Build:
    root: Path
    work: Path  # keeps what each step has made, so that a build can be taken up again
    device: torch.device
    kinds: Sequence[str] = KINDS

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher(self.root, self.work, self.device)

    @property
    def _student(self) -> Path:
        return self.work / "student.safetensors"

    def tune_teacher(self) -> None:
        self.teacher.tune()

    def teach(self) -> None:
        self.teacher.teach(_EPOCHS, _SHARES)

    def tuner(self) -> Tuner:
        """The student goes on from the layers that the package holds."""
        network, tokenizer = read_pretrained(DEFAULT_NAME, DEFAULT_LAYERS)
        tuner = Tuner(Encoder(DEFAULT_NAME, network, tokenizer, self.device), _SCHEDULE)
        shipped = Tuning(fingerprint(network), (STARTERS / TUNING).read_bytes())
        tuner.layers.load_state_dict(shipped.applied(network).layers.state_dict())
        return tuner

    def tune_student(self) -> None:
        tuner, taught = self.tuner(), self.teacher.taught()
        epochs = [mixture(self.root, epoch, _SHARES, taught) for epoch in range(_EPOCHS)]
        tuner.tune(epochs, self._student.with_suffix(".checkpoint"))
        save_file(tuner.learned.state_dict(), self._student)

    def recipe(self) -> Recipe:
        network, tokenizer = read_pretrained(DEFAULT_NAME, DEFAULT_LAYERS)
        weights = {name.removeprefix("layers."): t for name, t in load_file(self._student).items()}
        tuning = Tuning.between(network, weights)
        encoder = Encoder(DEFAULT_NAME, tuning.applied(network), tokenizer, self.device, tuning)
        encoder.use("int8")  # as it is served, and several times faster
        return Recipe(self.root, encoder, self.teacher.taught(), self.work)

    def heads(self) -> None:
        self.recipe().build(STARTERS, self.kinds)
        keep_one_tuning(STARTERS)

    def policy(self) -> None:
        write_policy(self.root, STARTERS)

    def exits(self) -> None:
        add_exits(self.recipe(), STARTERS)

    def cards(self) -> None:
        served = Served(STARTERS)
        for card in (actions.actions_card, cards.labels_card, cards.spam_card, cards.topic_card):
            card(self.root, served)


STEPS = {
    "teacher": Build.tune_teacher,
    "teach": Build.teach,
    "student": Build.tune_student,
    "heads": Build.heads,
    "policy": Build.policy,
    "exits": Build.exits,
    "cards": Build.cards,
}
