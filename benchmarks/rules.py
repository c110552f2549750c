"""Measures large lists of terms and domains on real posts, and HTML that is made to be slow.

docs/rules.md and docs/events.md quote the figures.

python -m benchmarks.rules CORPORA
"""

import argparse
import random
import re
import string
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.corpora import read
from benchmarks.memory import resident_megabytes
from benchmarks.tables import show
from textsift.config.settings import RuleSettings
from textsift.decision.policy import Policy
from textsift.decision.rules.rule import Rule
from textsift.messages.markup import read_html
from textsift.messages.posts import Post
from textsift.models.results import Classification

ENTRIES = 100_000
CORPORA = ("tweeteval-en", "sms-en", "weibo2018-zh", "sms-zh")
SLOW_HTML = {
    "nested tags": "<div><b>a",
    "tags that never end": "<a href='",
    "comments that never end": "<!--a",
    "character references": "&amp;&#x1f600;&",
}


def distinct(make: Callable[[], str], count: int) -> list[str]:
    entries: dict[str, None] = {}
    while len(entries) < count:
        entries[make()] = None
    return list(entries)


def write_lists(texts: list[str], folder: Path) -> None:
    """Terms are made of the posts' own words and characters, so that the search often gets far before it fails."""
    draw, everything = random.Random(0), " ".join(texts).lower()
    words = sorted(set(re.findall(r"[a-z]{3,}", everything)))
    characters = sorted(set(re.findall(r"[\u4e00-\u9fff]", everything)))

    def letters() -> str:
        return "".join(draw.choices(string.ascii_lowercase, k=draw.randint(4, 12)))

    terms = [
        *distinct(lambda: " ".join(draw.choices(words, k=2)), ENTRIES * 3 // 10),
        *distinct(letters, ENTRIES * 3 // 10),
        *distinct(lambda: "".join(draw.choices(characters, k=draw.randint(2, 5))), ENTRIES * 4 // 10),
    ]
    domains = distinct(lambda: f"{letters()}.{draw.choice(['com', 'net', 'cn', 'co.uk', 'xyz'])}", ENTRIES)
    for name, entries in {"terms": terms, "domains": domains}.items():
        (folder / f"{name}.txt").write_text("\n".join(entries), encoding="utf-8")


def least_seconds(work: Callable[[], object]) -> float:
    """The processor time of the fastest of five runs."""
    times = []
    for _ in range(5):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def measure(texts: list[str], folder: Path) -> list[tuple[str, str]]:
    """Runs in a new process, so that the memory is the lists' own."""
    before, started = resident_megabytes(), time.process_time()
    terms = Rule.load(RuleSettings(name="terms", terms_file=folder / "terms.txt", action="block"))
    domains = Rule.load(RuleSettings(name="domains", domains_file=folder / "domains.txt", action="block"))
    loading, peak = time.process_time() - started, resident_megabytes(peak=True) - before
    posts, scores = [Post(i, text, [], {}) for i, text in enumerate(texts)], Classification(False, {}, {})

    def actions(policy: Policy) -> list[str]:
        return [policy.decide(scores, post).action for post in posts]

    ruled = Policy([], [terms, domains])
    cost = least_seconds(partial(actions, ruled)) - least_seconds(partial(actions, Policy([])))
    return [
        ("loading both lists", f"{loading:.1f} s"),
        ("memory, at its peak", f"{peak:.0f} MB"),
        ("testing a post against both", f"{cost / len(posts) * 1e6:.0f} µs"),
        ("posts that match", f"{actions(ruled).count('block') / len(posts):.1%}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    texts = [row["text"] for corpus in CORPORA for row in read(parser.parse_args().corpora, corpus, "test", 1000)]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        write_lists(texts, Path(folder))
        figures = pool.submit(measure, texts, Path(folder)).result()
    show("rules", [f"{ENTRIES:,} terms and {ENTRIES:,} domains", ""], figures)
    sizes = (20_000, 200_000, 2_000_000)
    rows = [
        [name, *(least_seconds(partial(read_html, piece * (size // len(piece)))) for size in sizes)]
        for name, piece in SLOW_HTML.items()
    ]
    show("html", ["seconds to read", *(f"{size:,} characters" for size in sizes)], rows)


if __name__ == "__main__":
    main()
