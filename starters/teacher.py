"""A larger encoder for each language, which learns the harms and then scores posts for the student. None is served."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from starters.judgements import HARMS
from starters.mixture import Shares, Taught, mixture
from starters.served import Served
from starters.sources import Post
from starters.tuning import Schedule, Tuner
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.pretrained import read_pretrained
from textsift.models.text.pieces import is_short

log = logging.getLogger(__name__)

ENCODERS = {"en": "FacebookAI/roberta-base", "zh": "google-bert/bert-base-chinese"}
_SCHEDULE = Schedule(rate=8e-5, layer_decay=0.92, frozen=2, served=False)
_SHARES = Shares(harmful=1.0, harmless=0.5, written=0.55, quotas=0.15)
_SAY = 0.6  # its share in the mean of its logits and the starters'
_SLICE = 4000  # posts that are scored between two writes


@dataclass(frozen=True)
class Teacher:
    language: str
    root: Path
    work: Path
    device: torch.device

    @property
    def _weights(self) -> Path:
        return self.work / f"teacher-{self.language}.safetensors"

    @property
    def _scores(self) -> Path:
        return self.work / f"taught-{self.language}.jsonl"

    def _tuner(self) -> Tuner:
        name = ENCODERS[self.language]
        return Tuner(Encoder(name, *read_pretrained(name, None), self.device), _SCHEDULE)

    def _reads(self, post: Post) -> bool:
        """A long post would cost as much as twenty."""
        return post.language == self.language and is_short(post.text)

    def tuned(self) -> Tuner:
        tuner = self._tuner()
        tuner.learned.load_state_dict(load_file(self._weights))
        return tuner

    def tune(self) -> None:
        tuner = self._tuner()
        tuner.tune([list(filter(self._reads, mixture(self.root, 0, _SHARES, {})))], self._weights.with_suffix(".part"))
        save_file(tuner.learned.state_dict(), self._weights)

    def taught(self) -> Taught:
        lines = self._scores.read_bytes().splitlines() if self._scores.exists() else []
        return {key: dict(zip(HARMS, row, strict=True)) for line in lines for key, row in json.loads(line).items()}

    def teach(self, wanted: Sequence[Post], starters: Served) -> None:
        """Scores those of the posts that it can read. It resumes where it stopped.

        It is asked only about the posts that today's starters do not settle, and then the two share the answer. On
        sources that were held out, that mean ranks posts better than either does alone.
        """
        ask, done = self.tuned().scorer(), self.taught()
        left = [post for post in wanted if self._reads(post) and post.key not in done]
        for start in range(0, len(left), _SLICE):
            some = left[start : start + _SLICE]
            scores = starters.harms([post.text for post in some])
            logits = torch.from_numpy(scores).logit(1e-4)
            if asked := [row for row, post in enumerate(some) if not post.settled_by(scores[row].tolist())]:
                logits[asked] = logits[asked].lerp(ask([some[row] for row in asked]).double(), _SAY)
            rows = logits.sigmoid().round(decimals=4).tolist()
            with self._scores.open("a", encoding="ascii") as file:
                print(json.dumps({post.key: row for post, row in zip(some, rows, strict=True)}), file=file)
            log.info("scored %d of %d posts, %d of the last by the teacher", start + len(some), len(left), len(asked))
