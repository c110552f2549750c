"""One turn of one contender, and what is measured in it."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.corpora import read
from benchmarks.speed import metering
from benchmarks.speed.race import Race
from starters.judgements import source_sees_harm
from textsift.config.settings import WorkerSettings
from textsift.models.bundle import BundleLoader
from textsift.models.text.normalise import normalise

Figures = dict[str, float]

CORPORA = ("goemotions-en", "gab-en", "sms-en", "tweets-en", "cold-zh", "sms-zh", "toutiao-zh")
_JUDGED = ("gab-en", "sms-en", "cold-zh", "sms-zh")  # for harm
_REPEATS = 5  # of the backlog, for the cache
_LATENCY_SECONDS = 5
_SETTLING_POSTS = 300  # real ones, before the timing: a worker fills its tables of characters as it meets them


def distinct_posts(root: Path, most: int) -> list[str]:
    """Up to `most` from each corpus. No two are the same even when normalised, so no cache can help."""
    texts = [row["text"] for corpus in CORPORA for row in read(root, corpus, "train", most)]
    distinct = list({normalise(text): text for text in texts if len(text.encode()) <= 480}.values())
    random.Random(0).shuffle(distinct)
    return distinct


def half_harmful(root: Path, count: int, taken: Sequence[str]) -> list[str]:
    """From the same corpora, by their own labels, and with none of the posts that are `taken`."""
    seen = set(map(normalise, taken))
    pools: dict[bool, dict[str, str]] = {True: {}, False: {}}
    for corpus in CORPORA:
        for row in read(root, corpus, "train", 4 * count):
            if len(row["text"].encode()) <= 480 and (key := normalise(row["text"])) not in seen:
                pools[corpus in _JUDGED and source_sees_harm(row) is True][key] = row["text"]
    draw = random.Random(0)
    posts = [text for pool in pools.values() for text in draw.sample(list(pool.values()), count // 2)]
    return draw.sample(posts, len(posts))


@dataclass(frozen=True)
class Turns:
    """Every turn starts its contender afresh, on new topics, and gives it the same backlog."""

    new_race: Callable[[], Race]
    device: torch.device
    backlog: list[str]
    others: list[str]
    harmful: list[str]  # another backlog, of which half is
    rate: float | None  # of the posts whose latency is measured

    def of(self, contender: str | Path, workers: int = 1) -> Figures:
        race = self.new_race()
        backlog = self.backlog[: len(self.backlog) // 4] if contender == "plain" else self.backlog
        with race.running(contender, str(self.device), workers):
            race.time(self.others[-_SETTLING_POSTS:])
            figures = {"speed": len(backlog) / race.time(backlog)[0], "ready": race.ready_seconds}
            if contender != "plain":
                figures["harmful"] = len(self.harmful) / race.time(self.harmful)[0]
            if contender not in ("plain", "peer") and workers == 1:
                figures["cached"] = _REPEATS * len(backlog) / race.time(backlog * _REPEATS)[0]
            rate = self.rate or figures["speed"] / 2
            p50, p99 = np.percentile(race.time(self.others[: int(_LATENCY_SECONDS * rate)], rate)[1], [50, 99]) * 1000
            return figures | {"rate": rate, "p50": p50, "p99": p99, "memory": race.peak_megabytes()}

    def ceiling(self) -> Figures:
        """Our whole encoder's posts a second, on tokens that were prepared in advance."""
        encoder = BundleLoader(self.device, runtime=WorkerSettings().runtime).open("starter:spam").encoder
        assert encoder
        tokens = encoder.tokenize([normalise(text) for text in self.backlog])
        encoder.encode(self.others[-_SETTLING_POSTS:])
        started = time.perf_counter()
        encoder.run_stages(tokens).values[-1].cpu()
        speed = len(self.backlog) / (time.perf_counter() - started)
        return {"speed": speed, "tokens": float(tokens.lengths.float().mean())}

    def costs(self) -> Figures:
        """Microseconds a post, in a worker with one thread for its models."""
        race = self.new_race()

        def measured(worker: Any, texts: list[str]) -> Figures:
            before = metering.readings(worker)
            race.time(texts)
            return {
                name: 1e6 * (value - before[name]) / len(texts) for name, value in metering.readings(worker).items()
            }

        with race.running("textsift", str(self.device), patch=metering.meter) as worker:
            race.time(self.others[-_SETTLING_POSTS:])
            return measured(worker, self.backlog) | {"cached": measured(worker, self.backlog * _REPEATS)["process"]}

    def growth(self) -> Figures:
        """How many times as long ten times the work takes."""
        race, count = self.new_race(), len(self.backlog) // 10
        with race.running("textsift", str(self.device)):
            race.time(self.others[-_SETTLING_POSTS:])
            backlog = race.time(self.backlog)[0] / race.time(self.others[:count])[0]
            some = self.others[count : count + 400]  # the same posts each time, so that only their joining differs
            each = [race.time([" ".join(some[i : i + n]) for i in range(0, 400, n)])[0] * n for n in (1, 10, 100)]
        return {"backlog": backlog, "to 10": each[1] / each[0], "to 100": each[2] / each[1]}
