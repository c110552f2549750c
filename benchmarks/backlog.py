"""Measures a worker's memory over many distinct posts, and under a large backlog with its output stalled.
Also times huge texts, and SIGTERM. docs/guarantees.md quotes the figures.

python -m benchmarks.backlog [--posts 200000]
"""

import argparse
import json
import random
import string
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.memory import resident_megabytes
from benchmarks.tables import show
from harness.brokers import ApacheKafka, until
from harness.workers import Site
from textsift.config.settings import STARTERS

_STALL_SECONDS = 20


def short_posts(count: int) -> list[dict[str, object]]:
    """All different, and short, so that two cores get through them in minutes."""
    draw = random.Random(count)

    def word() -> str:
        if draw.random() < 0.5:
            return "".join(draw.choices(string.ascii_lowercase, k=5))
        return "".join(chr(draw.randrange(0x4E00, 0x9FA5)) for _ in range(2))

    texts: dict[str, None] = {}
    while len(texts) < count:
        texts[word()] = None
    return [{"id": i, "text": text} for i, text in enumerate(texts)]


def huge_texts() -> dict[str, str]:
    draw = random.Random(0)
    words = "we walked along the river and talked about our long summer by a quiet lake".split()
    prose = " ".join(" ".join(draw.choices(words, k=10)) + "." for _ in range(1000))
    return {"900,000 `!`": "!" * 900_000, "200,000 `哈`": "哈" * 200_000, "40,000 characters of words": prose[:40_000]}


def seconds_to_judge(site: Site, worker: Any, text: str) -> float:
    """From the broker's acknowledgement of it and two neighbours, to that of their three verdicts."""
    before = worker.metric("textsift_verdicts_total")
    producer = site.broker.producer()
    for post in ("see you at lunch", text, "what a goal"):
        producer.produce(site.posts, json.dumps({"text": post}, ensure_ascii=False), partition=0)
    producer.flush()
    started = time.monotonic()
    until(lambda: worker.metric("textsift_verdicts_total") == before + 3, 120)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=200_000)
    count = parser.parse_args().posts
    memory, times = [], []
    with tempfile.TemporaryDirectory() as folder:
        kafka = ApacheKafka(Path(folder)).start()
        site = Site(kafka, STARTERS, Path(folder))
        try:
            kafka.create(site.posts, 4)
            for topic in (site.verdicts, site.dead_letters, site.feedback, site.state):
                kafka.create(topic, 1)
            worker = site.process(fresh=True, kafka={"create_topics": False}).ready()

            def note(when: str) -> None:
                buffered = worker.metric("textsift_buffered_bytes") / 1e6
                memory.append((when, round(resident_megabytes(worker.process.pid)), f"{buffered:.1f}"))

            def done() -> float:
                time.sleep(1)
                return float(worker.metric("textsift_records_total"))

            def wait_for(total: int) -> None:
                until(lambda: done() >= total, 1800)

            note("ready")
            posts = short_posts(count)
            for start in range(0, count, 50_000):
                kafka.send(site.posts, posts[start : start + 50_000])
                wait_for(min(start + 50_000, count))
                note(f"after {int(done()):,} posts")
            for name, text in huge_texts().items():
                seconds = seconds_to_judge(site, worker, text)
                times.append((f"{name} between two posts, until all three have verdicts", seconds))
            # With its output topic gone, the worker's writes are never acknowledged.
            admin, before = kafka.admin(), done()
            admin.delete_topics([site.verdicts])[site.verdicts].result(30)
            for _ in range(10):
                kafka.send(site.posts, posts[:50_000])
            for turn in (1, 2):
                time.sleep(_STALL_SECONDS)
                note(f"{10 * len(posts[:50_000]):,} waiting, output stalled for {turn * _STALL_SECONDS} s")
            if done() != before:
                raise SystemExit("the output was not stalled")
            started = time.monotonic()
            if code := worker.stop():
                raise SystemExit(f"the worker ended with {code}")
            times.append(("SIGTERM with that backlog and the output stalled, until exit", time.monotonic() - started))
        finally:
            site.close()
            kafka.stop(crash=True)
    show("memory", ["", "resident, MB", "buffered input, MB"], memory)
    show("times", ["", "seconds"], [(name, f"{seconds:.1f}") for name, seconds in times])


if __name__ == "__main__":
    main()
