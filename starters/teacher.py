"""A larger encoder, which learns the harms and then scores the training posts for the student. It is never served."""

import json
import logging
from itertools import chain
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from starters.judgements import HARMS
from starters.mixture import Shares, Taught, drawn, mixture
from starters.tuning import Schedule, Tuner
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.pretrained import read_pretrained
from textsift.models.text.pieces import WHOLE_BYTES

log = logging.getLogger(__name__)

NAME = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"  # XLM-RoBERTa base, with the student's tokenizer
_SCHEDULE = Schedule(rate=1e-4, layer_decay=0.9, frozen=3, served=False)
_SHARES = Shares(harmful=0.9, harmless=0.4, written=0.45, quotas=0.1)
_MOST = 32_000  # posts that it scores. Two cores take a minute for 4,000
_SLICE = 4000  # posts that are scored between two writes


class Teacher:
    def __init__(self, root: Path, work: Path, device: torch.device) -> None:
        self._root, self._device = root, device
        self._weights, self._scores = work / "teacher.safetensors", work / "taught.jsonl"

    def _tuner(self) -> Tuner:
        return Tuner(Encoder(NAME, *read_pretrained(NAME, None), self._device), _SCHEDULE)

    def tuned(self) -> Tuner:
        tuner = self._tuner()
        tuner.learned.load_state_dict(load_file(self._weights))
        return tuner

    def tune(self) -> None:
        tuner = self._tuner()
        short = [post for post in mixture(self._root, 0, _SHARES, {}) if len(post.text.encode()) <= WHOLE_BYTES]
        tuner.tune([short], self._weights.with_suffix(".checkpoint"))
        save_file(tuner.learned.state_dict(), self._weights)

    def taught(self) -> Taught:
        lines = self._scores.read_bytes().splitlines() if self._scores.exists() else []
        return {key: dict(zip(HARMS, row, strict=True)) for line in lines for key, row in json.loads(line).items()}

    def teach(self, epochs: int, shares: Shares) -> None:
        """Scores the posts that those epochs draw, first those of which least is known. It resumes where it stopped."""
        tuner, done = self.tuned(), self.taught()
        every = {p.key: p for p in chain.from_iterable(drawn(self._root, epoch, shares, {}) for epoch in range(epochs))}
        # It learned from short posts, and a long one would cost as much as twenty.
        left = [p for key, p in every.items() if key not in done and len(p.text.encode()) <= WHOLE_BYTES]
        left.sort(key=lambda post: (post.judged, post.labelled, post.topic is not None, post.key))
        left = left[: max(_MOST - len(done), 0)]
        for start in range(0, len(left), _SLICE):
            some = left[start : start + _SLICE]
            rows = tuner.scores(some).double().round(decimals=4).tolist()
            with self._scores.open("a", encoding="ascii") as file:
                print(json.dumps({post.key: row for post, row in zip(some, rows, strict=True)}), file=file)
            log.info("scored %d of %d posts", start + len(some), len(left))
