"""Writes the tables of docs/context.md.

python -m benchmarks.context CORPORA [waves] [streams] [memory]
"""

import gc
import random
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks import corpora, tables
from benchmarks.context import cost, quality
from benchmarks.context.campaigns import campaigns
from benchmarks.corpora import Row
from harness.valkey import Valkey
from textsift import Classifier

STREAMS = ["ubuntu-irc-en", "weibo-reposts-zh", "youtube-spam-en"]
CHATS = ["dota-chat-en", "live-chat-zh"]
WORDINGS = {"en": "youtube-comments-en", "zh": "shop-reviews-zh"}
SEEDS = range(5, 13)


def live(root: Path, name: str) -> list[Row]:
    """A chat with no authors or times gets a post a second, each by one of a thousand authors at random."""
    chance = random.Random(0)
    rows = corpora.read(root, name, "all")
    return [{"author": chance.randrange(1000), "at": 1.7e9 + i} | row for i, row in enumerate(rows)]


def waves(root: Path) -> None:
    found = defaultdict(list)
    for name in STREAMS[:2]:
        start, rows = quality.busiest(live(root, name))
        texts = [row["text"] for row in corpora.read(root, WORDINGS[name[-2:]], "all") if len(row["text"]) < 140]
        for seed in SEEDS:
            for kind, write in campaigns(name[-2:], texts, seed).items():
                found[kind].append(quality.find(start, rows, write, seed))
    table = []
    for kind, trials in found.items():
        shares, counts, strangers = zip(*trials, strict=True)
        mean = sum(shares) / len(shares)
        table.append([kind, f"{mean:.0%}", f"{min(shares):.0%}", max(counts), f"{max(strangers):.1%}"])
    headings = ["the campaign keeps", "posts found", "in the worst trial", "most waves", "most strangers"]
    tables.publish("context.md", "waves", headings, table)


def streams(root: Path, server: Valkey) -> None:
    classifier, table = Classifier(), []
    policy = classifier.policy
    gc.freeze()  # as in a worker
    gc.set_threshold(20_000)
    for name in STREAMS + CHATS:
        posts = [cost.post_at(i, row, classifier.models) for i, row in enumerate(live(root, name))]
        started = time.process_time()
        scores = list(classifier.classifications(posts))
        models = (time.process_time() - started) / len(posts) * 1e6
        alone, verdicts = quality.alone(policy, posts, scores), quality.in_context(policy, posts, scores)
        before, after = (sum(v.action != "allow" for v in some) / len(posts) for some in (alone, verdicts))
        in_waves = sum(bool(v.context and "wave" in v.context.message) for v in verdicts) / len(posts)
        plain = cost.microseconds(partial(quality.alone, policy, posts, scores), len(posts))
        added = [
            cost.microseconds(partial(quality.in_context, policy, posts, scores, url), len(posts), used) - plain
            for url, used in (("", None), (server.url, server))
        ]
        shares = [f"{in_waves:.1%}", f"{before:.2%}", f"{after:.2%}"]
        table.append([name, *shares, *(f"{round(each):,} µs" for each in (*added, models))])
        print(*table[-1], flush=True)
    headings = ["stream", "in a wave", "flagged alone", "in context", "in memory", "with Valkey", "the models"]
    tables.publish("context.md", "streams", headings, table)


def memory(root: Path) -> None:
    texts = [row["text"] for name in STREAMS for row in live(root, name)]
    row = [1_000_000, f"{cost.megabytes(texts, 1_000_000):.0f} MB"]
    tables.publish("context.md", "memory", ["authors", "the process's peak grew by"], [row])


def main(root: Path, parts: list[str]) -> None:
    if "waves" in parts:
        waves(root)
    if "streams" in parts:
        server = Valkey().start()
        try:
            streams(root, server)
        finally:
            server.stop()
    if "memory" in parts:
        memory(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["waves", "streams", "memory"])
