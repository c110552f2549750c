"""What a full correction layer costs, and how soon two workers serve a correction."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.corpora import read
from benchmarks.corrections.bases import Base, Moderation
from benchmarks.corrections.traffic import Traffic
from harness.brokers import ApacheKafka, until
from harness.workers import Site, WorkerProcess
from textsift.models.bundle import Bundle
from textsift.models.corrections.learner import MOST_CORRECTIONS
from textsift.models.engine import Engine, Request

_WINDOW, _POSTS, _ROUNDS = 128, 512, 3


def filled(root: Path, base: Base, traffics: Sequence[Traffic]) -> tuple[Bundle, float]:
    """The bundle with a full layer, and the seconds that its snapshot took, with the guard's work."""
    rows = [row for traffic in traffics for part in (traffic.stream(root), traffic.test(root)) for row in part]
    posts = base.posts([row.text for row in rows[:MOST_CORRECTIONS]])
    team = Moderation(base, traffics[0].label, guard_margin=1.0)  # so that it looks at every run, and holds none back
    for i, row in enumerate(rows[:MOST_CORRECTIONS]):
        team.correct(posts, i, row.applies)
    started = time.perf_counter()
    team.room.store()
    return replace(base.bundle, model=team.learner.export()), time.perf_counter() - started


def throughputs(root: Path, choices: Sequence[Mapping[str, Bundle]]) -> list[float]:
    """Posts a CPU second for each set of bundles. They take turns at each window, so that noise meets all alike."""
    texts = [row["text"] for c in ("tweeteval-en", "weibo2018-zh") for row in read(root, c, "test", _POSTS // 2)]
    engines, starts = [Engine(bundles) for bundles in choices], range(0, len(texts), _WINDOW)
    seconds = np.zeros((_ROUNDS, len(starts), len(engines)))
    for round, window, choice in np.ndindex(seconds.shape):
        requests = [Request(text, choices[choice]) for text in texts[starts[window] :][:_WINDOW]]
        started = time.process_time()
        engines[choice].classify(requests)
        seconds[round, window, choice] = time.process_time() - started
    return list(len(texts) / seconds.min(0).sum(0))


def propagation(root: Path, corrections: int = 10) -> list[object]:
    """A row of the table: two worker processes with the starters, on Apache Kafka, with default settings."""
    texts = [row["text"] for row in read(root, "smishing-en", "train", corrections + 1)]
    with tempfile.TemporaryDirectory() as folder:
        kafka = ApacheKafka(Path(folder, "kafka")).start()
        site = Site(kafka, {kind: f"starter:{kind}" for kind in ("spam", "labels", "topic")}, Path(folder))
        try:
            kafka.create(site.posts, 2)
            workers = [worker.ready() for worker in [site.process() for _ in range(2)]]

            def learner() -> WorkerProcess:
                return until(lambda: next((w for w in workers if w.metric("textsift_learner")), None), 120)

            def served_after(number: int) -> float:
                started = time.monotonic()
                kafka.send(site.feedback, [{"id": number, "model": "spam", "text": texts[number], "label": "spam"}])
                until(lambda: all(w.metric("textsift_snapshot_updates", model="spam") > number for w in workers), 120)
                return time.monotonic() - started

            learner()
            seconds = [served_after(number) for number in range(corrections)]
            (doomed := learner()).process.kill()
            workers.remove(doomed)
            takeover, held = served_after(corrections), workers[0].metric("textsift_corrections", model="spam")
        finally:
            site.close()
            kafka.stop(crash=True)
    return [f"{np.median(seconds):.1f}", f"{max(seconds):.1f}", f"{takeover:.0f}", f"{held:.0f} of {len(texts)}"]
