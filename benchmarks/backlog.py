"""Measures a worker's memory over many distinct posts, and under a large backlog with its output stalled.

python -m benchmarks.backlog [--posts 200000]
"""

import argparse
import random
import string
import tempfile
import time
from pathlib import Path

from benchmarks.memory import resident_megabytes
from benchmarks.tables import publish
from tests.support.brokers import ApacheKafka, until
from tests.support.workers import Site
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=200_000)
    count = parser.parse_args().posts
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        kafka = ApacheKafka(Path(folder)).start()
        site = Site(kafka, STARTERS, Path(folder))
        try:
            kafka.create(site.posts, 4)
            worker = site.process().ready()

            def note(when: str) -> None:
                buffered = worker.metric("textsift_buffered_bytes") / 1e6
                rows.append((when, round(resident_megabytes(worker.process.pid)), f"{buffered:.1f}"))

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
            # With its output topic gone, the worker's writes are never acknowledged.
            admin = kafka.admin()
            admin.delete_topics([site.verdicts])[site.verdicts].result(30)
            for _ in range(10):
                kafka.send(site.posts, posts[:50_000])
            for turn in (1, 2):
                time.sleep(_STALL_SECONDS)
                note(f"500,000 waiting, output stalled for {turn * _STALL_SECONDS} s")
            started = time.monotonic()
            code = worker.stop()
            print(f"SIGTERM, with the output stalled: exit code {code} after {time.monotonic() - started:.1f} s")
        finally:
            site.close()
            kafka.stop(crash=True)
    publish("guarantees.md", "memory", ["", "resident, MB", "buffered input, MB"], rows)


if __name__ == "__main__":
    main()
