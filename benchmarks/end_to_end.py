"""Sends real posts through Apache Kafka with a second client, and checks the starters' verdicts against `classify`'s.

python -m benchmarks.end_to_end CORPORA
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.corpora import read
from harness.brokers import ApacheKafka
from harness.processes import textsift
from harness.workers import Site
from textsift.config.settings import STARTERS

CORPORA = ("sms-en", "sms-zh", "goemotions-en", "cold-zh", "tweets-en")
TOLERANCE = 0.001


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    rows = [row for corpus in CORPORA for row in read(parser.parse_args().corpora, corpus, "test", 1000)]
    posts = [{"id": f"p{i}", "text": row["text"]} for i, row in enumerate(rows)]
    with tempfile.TemporaryDirectory() as folder:
        kafka = ApacheKafka(Path(folder)).start()
        site = Site(kafka, STARTERS, Path(folder))
        try:
            kafka.create(site.posts, 4)
            kafka.send(site.posts, [{"value": post, "key": f"key-{post['id']}"} for post in posts])
            worker = site.process(fresh=True).ready()
            messages = kafka.read(site.verdicts, len(posts), seconds=600)
            site.caught_up()
            counted = (
                worker.metric("textsift_records_total", outcome="verdict"),
                worker.metric("textsift_verdicts_total"),
            )
        finally:
            site.close()
            kafka.stop(crash=True)
    verdicts = {message.key().decode().removeprefix("key-"): json.loads(message.value()) for message in messages}
    printed = textsift("classify", stdin="\n".join(map(json.dumps, posts))).stdout
    pairs = [(verdicts[direct["id"]], direct) for direct in map(json.loads, printed.splitlines())]
    gap = max(
        abs(score - direct["results"][name]["scores"][label])
        for served, direct in pairs
        for name, result in served["results"].items()
        for label, score in result["scores"].items()
    )
    same = sum((served["id"], served["action"]) == (direct["id"], direct["action"]) for served, direct in pairs)
    print(f"{len(posts)} posts, {len(messages)} verdicts, metrics {counted}, lag 0")
    print(f"{same} have the key, id and action expected; the largest gap in a score is {gap:.4f}")
    if not len(posts) == len(messages) == same == counted[0] == counted[1] or gap > TOLERANCE:
        raise SystemExit("the worker and classify disagree")


if __name__ == "__main__":
    main()
