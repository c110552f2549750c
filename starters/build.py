"""The whole build: the teachers, their scores, the student, the three heads, their policy and exits, and the cards."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from starters import actions, cards
from starters.exits import add_exits
from starters.heads import Recipe, keep_one_tuning
from starters.mixture import Shares, Taught, drawn, mixture, thinned
from starters.served import Served
from starters.sources import Post
from starters.teacher import ENCODERS, Teacher
from starters.thresholds import write_policy
from starters.tuning import Schedule, Tuner
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.pretrained import DEFAULT_LAYERS, DEFAULT_NAME, fingerprint, read_pretrained
from textsift.models.encoder.tuning import Tuning
from textsift.models.manifest import STARTERS, TUNING

KINDS: tuple[str, ...] = ("spam", "labels", "topic")

_EPOCHS = 1
_SHARES = Shares(harmful=1.0, harmless=0.55, written=0.85, quotas=0.5)  # in each of the student's epochs
_SCHEDULE = Schedule(rate=1e-4, layer_decay=0.9, temperature=2.0)


@dataclass(frozen=True)
class Build:
    root: Path
    work: Path  # keeps what each step has made, so that a build can be taken up again
    device: torch.device
    kinds: Sequence[str] = KINDS

    @property
    def teachers(self) -> list[Teacher]:
        return [Teacher(language, self.root, self.work, self.device) for language in ENCODERS]

    @property
    def taught(self) -> Taught:
        return {key: scores for teacher in self.teachers for key, scores in teacher.taught().items()}

    @property
    def _student(self) -> Path:
        return self.work / "student.safetensors"

    def tune_teachers(self) -> None:
        for teacher in self.teachers:
            teacher.tune()

    def to_teach(self) -> list[Post]:
        """The posts that the student will draw, and first those of which least is known. A topic's are all harmless."""
        every = {post.key: post for epoch in range(_EPOCHS) for post in drawn(self.root, epoch, _SHARES, {})}
        return sorted((p for p in every.values() if not p.topic), key=lambda p: (p.judged, p.labelled, p.key))

    def teach(self) -> None:
        some, served = self.to_teach(), Served(STARTERS)
        for teacher in self.teachers:
            teacher.teach(some, served)

    def tuner(self) -> Tuner:
        """The student goes on from the layers that the package holds."""
        network, tokenizer = read_pretrained(DEFAULT_NAME, DEFAULT_LAYERS)
        tuner = Tuner(Encoder(DEFAULT_NAME, network, tokenizer, self.device), _SCHEDULE)
        shipped = Tuning(fingerprint(network), (STARTERS / TUNING).read_bytes())
        tuner.layers.load_state_dict(shipped.applied(network).layers.state_dict())
        return tuner

    def tune_student(self) -> None:
        tuner, taught = self.tuner(), self.taught
        epochs = [thinned(mixture(self.root, epoch, _SHARES, taught)) for epoch in range(_EPOCHS)]
        tuner.tune(epochs, self._student.with_suffix(".checkpoint"))
        save_file(tuner.learned.state_dict(), self._student)

    def recipe(self) -> Recipe:
        network, tokenizer = read_pretrained(DEFAULT_NAME, DEFAULT_LAYERS)
        weights = {name.removeprefix("layers."): t for name, t in load_file(self._student).items()}
        tuning = Tuning.between(network, weights)
        encoder = Encoder(DEFAULT_NAME, tuning.applied(network), tokenizer, self.device, tuning)
        encoder.use("int8")  # as it is served, and several times faster
        return Recipe(self.root, encoder, self.taught, self.work)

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
    "teachers": Build.tune_teachers,
    "teach": Build.teach,
    "student": Build.tune_student,
    "heads": Build.heads,
    "policy": Build.policy,
    "exits": Build.exits,
    "cards": Build.cards,
}
