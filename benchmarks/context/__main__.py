"""Measures the figures of docs/context.md, and writes its tables.

python -m benchmarks.context CORPORA [waves] [streams] [memory] [kafka]

waves    Each campaign has 100 unflagged posts by 100 authors: near copies, or real comments with an indicator put in.
         It is mixed eight times into the busiest quarter of an hour of each chat. A post after the tenth is found if it
         is in one of the campaign's three largest waves, and strangers are the other posts in those.
streams  The starters' flagged share, and the CPU time that context adds in batches of 100, in the best of five runs.
memory   The peak resident memory for a million authors with one post each, all in one window.
kafka    The throughput of a worker with Valkey and of one with no context. It needs a quiet machine.
"""

import gc
import random
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks import corpora, tables
from benchmarks.context import cost, quality, throughput
from benchmarks.context.campaigns import campaigns
from benchmarks.context.cost import running_valkey
from benchmarks.corpora import Row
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
    for name in STREAMS[:2] + CHATS:
        start, rows = quality.busiest(live(root, name))
        texts = [row["text"] for row in corpora.read(root, WORDINGS[name[-2:]], "all") if len(row["text"]) < 140]
        for seed in SEEDS:
            for kind, write in campaigns(name[-2:], texts, seed).items():
                found[kind.partition(":")[0]].append(quality.find(start, rows, write, seed))
    table = []
    for kind, trials in found.items():
        shares, counts, strangers = zip(*trials, strict=True)
        mean = sum(shares) / len(shares)
        table.append([kind, f"{mean:.0%}", f"{min(shares):.0%}", max(counts), f"{max(strangers):.1%}"])
    headings = ["the campaign keeps", "posts found", "in the worst trial", "most waves", "most strangers"]
    tables.show("waves", headings, table)


def streams(root: Path) -> None:
    classifier, table = Classifier(), []
    policy = classifier.policy
    gc.freeze()  # as in a worker
    gc.set_threshold(20_000)
    with running_valkey() as server:
        for name in STREAMS + CHATS:
            posts = [cost.post_at(i, row, classifier.models) for i, row in enumerate(live(root, name))]
            scores = list(classifier.classifications(posts))
            works = [partial(quality.alone, policy, posts, scores)]
            works += [partial(quality.in_context, policy, posts, scores, url) for url in ("", server.url)]
            alone, verdicts = list(works[0]()), list(works[1]())
            before, after = (sum(v.action != "allow" for v in some) / len(posts) for some in (alone, verdicts))
            in_waves = sum(bool(v.context and "wave" in v.context.message) for v in verdicts) / len(posts)
            plain, *costs = cost.microseconds(works, len(posts), server)
            shares = [f"{in_waves:.1%}", f"{before:.2%}", f"{after:.2%}"]
            table.append([name, *shares, *(f"{round(each - plain):,} µs" for each in costs)])
    headings = ["stream", "in a wave", "flagged alone", "in context", "in memory", "with Valkey"]
    tables.publish("context.md", "streams", headings[:4], (row[:4] for row in table))
    tables.show("costs", [headings[0], *headings[4:]], ([row[0], *row[4:]] for row in table))


def memory(root: Path) -> None:
    texts = [row["text"] for name in STREAMS for row in live(root, name)]
    with running_valkey() as server:
        row = [1_000_000, *(f"{cost.megabytes(texts, 1_000_000, used):.0f} MB" for used in (None, server))]
    tables.publish("context.md", "memory", ["authors", "added to the process", "in Valkey"], [row])


def kafka(root: Path) -> None:
    throughput.compare([row for name in STREAMS for row in live(root, name)])


PARTS = {part.__name__: part for part in (waves, streams, memory, kafka)}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        PARTS[name](Path(sys.argv[1]))
