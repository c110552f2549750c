"""Measures corrections, into docs/corrections.md.

python -m benchmarks.corrections CORPORA --cache DIR [--only PART...]
"""

import argparse
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from benchmarks.corrections import speed
from benchmarks.corrections.bases import Base
from benchmarks.corrections.quality import Trials
from benchmarks.corrections.traffic import NEW_TO_THE_STARTERS, Traffic
from benchmarks.tables import publish, show
from textsift.config.settings import WorkerSettings
from textsift.serving.loading import bundle_loader

PAGE = "corrections.md"
KINDS = ("spam", "labels")


class Benchmark:
    def __init__(self, root: Path, cache: Path) -> None:
        self.root, self.cache, self.loader = root, cache, bundle_loader(WorkerSettings(device="cpu"))

    def _starter(self, kind: str) -> Base:
        return Base(self.loader.open(f"starter:{kind}"), self.cache)

    @cached_property
    def _trials(self) -> list[tuple[Trials, Sequence[Traffic]]]:
        """Each starter, with the traffic that it never trained on."""
        return [
            (Trials(self.root, self._starter(kind)), [new for new in NEW_TO_THE_STARTERS if new.kind == kind])
            for kind in KINDS
        ]

    def mistakes(self) -> None:
        rows = [[new.corpus, new.label, *trials.mistakes(new)] for trials, some in self._trials for new in some]
        headings = ["corpus", "label", "held back", "before", "after", "naive Bayes", "SVM"]
        publish(PAGE, "mistakes", headings, (row[:-1] for row in rows))
        show("own tests", ["corpus", "label", "points"], ([*row[:2], row[-1]] for row in rows))

    def single(self) -> None:
        headings = ["base", "corrections", "copies now flagged", "copies now allowed", "everyday posts changed, mean"]
        rows = [[t.base.kind, *t.single_corrections(new)] for t, new in self._trials]
        show("single", [*headings, "most"], rows)

    def guard(self) -> None:
        headings = ["base", "files", "swapped", "held back", "good ones that hold", "harmful", "harmless"]
        rows = [
            [trials.base.kind, "other" if other else "own", *trials.swapped_labels(count, other)]
            for trials, _ in self._trials
            for other in (False, True)
            for count in (100, 500)
        ]
        show("guard", [*headings, "harmful, guard off", "harmless, guard off"], rows)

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
        show("cost", headings, rows)

    def workers(self) -> None:
        headings = [
            "both serve it after, median s",
            "longest",
            "after `kill -9` of the learner",
            "corrections then held",
        ]
        show("workers", headings, [speed.propagation(self.root)])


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
