"""Measures corrections, into docs/corrections.md.

python -m benchmarks.corrections CORPORA --cache DIR [--only PART...]
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.corrections import speed
from benchmarks.corrections.bases import Base, released_starter
from benchmarks.corrections.quality import Trials
from benchmarks.corrections.traffic import NEW_TO_THE_RELEASE, NEW_TO_THE_STARTERS, Traffic
from benchmarks.tables import publish
from textsift.config.settings import WorkerSettings
from textsift.serving.loading import bundle_loader

PAGE = "corrections.md"
KINDS = ("spam", "labels")


class Benchmark:
    def __init__(self, root: Path, cache: Path) -> None:
        self.root, self.cache, self.loader = root, cache, bundle_loader(WorkerSettings(device="cpu"))

    def _starter(self, kind: str) -> Base:
        return Base("starter", self.loader.open(f"starter:{kind}"), self.cache)

    @cached_property
    def _trials(self) -> list[tuple[Trials, Sequence[Traffic]]]:
        """Each base model, with the traffic that it never trained on."""
        released = [(released_starter(kind, self.root, self.cache, self.loader), NEW_TO_THE_RELEASE) for kind in KINDS]
        bases = released + [(self._starter(kind), NEW_TO_THE_STARTERS) for kind in KINDS]
        return [(Trials(self.root, base), [t for t in new if t.kind == base.kind]) for base, new in bases]

    def _named(self) -> Iterator[tuple[str, Trials, Sequence[Traffic]]]:
        return ((f"{trials.base.name}, {trials.base.kind}", trials, new) for trials, new in self._trials)

    def mistakes(self) -> None:
        headings = ["base", "corpus", "label", "sent", "held back", "before", "after", "wrong actions removed"]
        found = [([t.base.name, new.name, new.label], t.mistakes(new)) for t, some in self._trials for new in some]
        median = ["median", *[""] * 6, f"{np.median([removed for _, (removed, _) in found]):.0%}", "", "", ""]
        rows = [[*names, *row] for names, (_, row) in found] + [median]
        publish(PAGE, "mistakes", [*headings, "naive Bayes", "SVM", "own tests, points"], rows)

    def single(self) -> None:
        headings = ["base", "corrections", "copies now flagged", "copies now allowed", "everyday posts changed, mean"]
        rows = [[name, *t.single_corrections(new)] for name, t, new in self._named()]
        publish(PAGE, "single", [*headings, "most"], rows)

    def guard(self) -> None:
        headings = ["base", "files", "swapped", "held back", "good ones that hold", "harmful", "harmless"]
        rows = [
            [name, "other" if other else "own", *trials.swapped_labels(count, other)]
            for name, trials, _ in self._named()
            for other in (False, True)
            for count in (100, 500)
        ]
        publish(PAGE, "guard", [*headings, "harmful, guard off", "harmless, guard off"], rows)

    def cost(self) -> None:
        plain = {kind: self._starter(kind) for kind in KINDS}
        full = {
            kind: speed.filled(self.root, base, [new for new in NEW_TO_THE_STARTERS if new.kind == kind])
            for kind, base in plain.items()
        }
        none = {kind: base.bundle for kind, base in plain.items()} | {"topic": self.loader.open("starter:topic")}
        choices = {"none": (), "spam": KINDS[:1], "labels": KINDS[1:], "both": KINDS}
        rates = speed.throughputs(self.root, [none | {k: full[k][0] for k in kinds} for kinds in choices.values()])
        rows = []
        for name, rate in zip(choices, rates, strict=True):
            rows.append([name, round(rate), f"{rate / rates[0]:.2f}", f"{full[name][1]:.1f}" if name in full else ""])
        headings = ["with 2,000 corrections", "posts a CPU second", "ratio", "seconds for a snapshot"]
        publish(PAGE, "cost", headings, rows)

    def workers(self) -> None:
        headings = [
            "both serve it after, median s",
            "longest",
            "after `kill -9` of the learner",
            "corrections then held",
        ]
        publish(PAGE, "workers", headings, [speed.propagation(self.root)])


PARTS = ("mistakes", "single", "guard", "cost", "workers")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="keeps the base models' output for the next run")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(arguments.corpora, arguments.cache)
    for part in arguments.only:
        getattr(benchmark, part)()
