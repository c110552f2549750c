"""Whether a policy made for a review budget keeps to it on other posts. docs/thresholds.md quotes the figures.

python -m benchmarks.budget CORPORA
"""

import argparse
import random
from pathlib import Path

import numpy as np

from benchmarks import corpora, tables
from textsift import Classifier
from textsift.decision.policy import REVIEW
from textsift.evaluation.proposal import propose
from textsift.evaluation.sample import Sample, Scored
from textsift.messages.posts import post_of

TRAFFIC = {"tweets and Weibo posts": ("tweeteval-en", "weibo2018-zh")}
POSTS = 10_000  # to fit on, and as many again to try on
BUDGET, TOLERANCE = 0.01, 0.003
SPLITS = 40


def part(pool: Scored, rows: list[int]) -> Scored:
    return Scored(Sample([pool.sample.posts[row] for row in rows]), [pool.classifications[row] for row in rows])


def shares(classifier: Classifier, pool: Scored) -> list[float]:
    """For each random split of the pool: the share of one half that the policy made from the other sends to review."""
    found = []
    for seed in range(SPLITS):
        rows = random.Random(seed).sample(range(len(pool)), len(pool))
        kept = [entry for entry in classifier.policy.thresholds if entry.never_block]
        entries = propose(classifier.policy.thresholds, part(pool, rows[:POSTS]), BUDGET, kept=kept).entries
        found.append(float((part(pool, rows[POSTS:]).actions(entries) == REVIEW).mean()))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    root = parser.parse_args().corpora
    classifier = Classifier({"spam": "starter:spam", "labels": "starter:labels"})  # the topic starter decides nothing
    table = []
    for name, sources in TRAFFIC.items():
        texts = [row["text"] for source in sources for row in corpora.read(root, source, "train")]
        drawn = random.Random(0).sample(texts, 2 * POSTS)
        pool = Scored.by(classifier, Sample([post_of(0, [(None, text)], "none", (), {}) for text in drawn]))
        before = (pool.actions(classifier.policy.thresholds) == REVIEW).mean()
        found = shares(classifier, pool)
        within = sum(abs(share - BUDGET) < TOLERANCE + 1e-9 for share in found)
        figures = (f"{share:.2%}" for share in (before, np.median(found), min(found), max(found)))
        table.append([name, *figures, f"{within} of {SPLITS}"])
    headings = ["traffic", "default policy", "fitted: median", "least", "most", "splits within 0.7 to 1.3%"]
    tables.show("budget", headings, table)


if __name__ == "__main__":
    main()
