"""Measures what a worker buffers of records that compress very well, with each codec, for docs/guarantees.md.

python -m benchmarks.faults.compression
"""

import tempfile
import time
from pathlib import Path

from benchmarks.memory import resident_megabytes
from benchmarks.tables import show
from harness.brokers import ApacheKafka
from harness.workers import Site
from textsift.config.settings import STARTERS

_RECORDS, _BYTES = 400, 760_000
# Each codec with the topic's limit on a batch, and the bytes that the producer puts into one before compressing it.
_CASES = [(codec, 20_000_000, 400_000_000) for codec in ("gzip", "lz4", "zstd", "snappy")]
_CASES.append(("snappy", 1_048_588, 21_000_000))  # the most that fits Kafka's default limit


def packed_backlog(kafka: ApacheKafka, folder: Path, codec: str, limit: int, batch: int) -> tuple[str, str, int, str]:
    """The records go to a worker whose output is stalled."""
    site = Site(kafka, {"spam": STARTERS["spam"]}, folder)
    for topic in (site.posts, site.verdicts, site.dead_letters):
        kafka.create(topic, 1, max_message_bytes=limit)
    try:
        worker = site.process(fresh=True, kafka={"create_topics": False}, learning={"enabled": False}).ready()
        before = resident_megabytes(worker.process.pid)
        kafka.delete(site.verdicts)
        whole = {"batch_size": batch, "message_max_bytes": batch, "linger_ms": 3000}
        kafka.send(site.posts, [{"text": "a" * _BYTES}] * _RECORDS, compression_type=codec, **whole)
        growth = buffered = 0.0
        for _ in range(50):
            time.sleep(0.2)
            growth = max(growth, resident_megabytes(worker.process.pid) - before)
            buffered = max(buffered, worker.metric("textsift_buffered_bytes"))
        worker.process.kill()
    finally:
        site.close()
    return codec, f"{limit / 1e6:.0f}", round(growth), f"{buffered / 1e6:.1f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        kafka = ApacheKafka(Path(folder)).start()
        try:
            rows = [packed_backlog(kafka, Path(folder), *case) for case in _CASES]
        finally:
            kafka.stop(crash=True)
    headings = ["codec", "`max.message.bytes`, MB", "growth in resident memory, MB", "buffered input, MB"]
    show("compression", headings, rows)


if __name__ == "__main__":
    main()
