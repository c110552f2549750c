import argparse
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.speed.agreement import agreement
from benchmarks.speed.exits import exits
from benchmarks.speed.race import Race
from benchmarks.speed.report import report
from benchmarks.speed.turns import Figures, Turns, distinct_posts, half_harmful
from harness.brokers import ApacheKafka
from textsift.cores import cores
from textsift.models.device import choose_device

TURNS: dict[str, Callable[[Turns], Figures]] = {
    "plain": lambda turns: turns.of("plain"),
    "peer": lambda turns: turns.of("peer"),
    "release": lambda turns: turns.of(arguments.release.resolve()),
    "one": lambda turns: turns.of("textsift"),
    "several": lambda turns: turns.of("textsift", arguments.workers),
    "ceiling": Turns.ceiling,
    "costs": Turns.costs,
    "growth": Turns.growth,
}
PARTS = (*TURNS, "agreement", "exits")

parser = argparse.ArgumentParser(description="Measure speed from Kafka to Kafka, into docs/speed.md.")
parser.add_argument("corpora", type=Path)
parser.add_argument("--device", default="auto")
parser.add_argument("--posts", type=int, default=3000, help="in the backlog that each contender works off")
parser.add_argument("--rounds", type=int, default=3, help="turns for each contender; its median counts")
parser.add_argument("--workers", type=int, default=cores())
parser.add_argument("--rate", type=float, help="posts a second, for latency (default: half of each one's capacity)")
parser.add_argument("--cache", type=Path, help="keeps the float32 encoder's output here, for the next run")
parser.add_argument("--release", type=Path, help="a checkout of the last release, to run in the same turns")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--log", type=Path, help="adds each turn to this file, whose earlier turns count too")
arguments: argparse.Namespace = parser.parse_args()
device = choose_device(arguments.device)


def run(names: list[str], log: Path, folder: Path) -> None:
    posts = distinct_posts(arguments.corpora, arguments.posts)
    if len(posts) < arguments.posts + 1000:
        raise SystemExit(f"the corpora give {len(posts)} distinct posts, too few for a backlog of {arguments.posts}")
    kafka = ApacheKafka(folder).start()
    try:
        Race(kafka, folder, 2 * arguments.workers).warm_up_broker()
        backlog, others = posts[: arguments.posts], posts[arguments.posts :]
        harmful = half_harmful(arguments.corpora, arguments.posts, posts)
        new_race = partial(Race, kafka, folder, 2 * arguments.workers)
        turns = Turns(new_race, device, backlog, others, harmful, arguments.rate)
        for name in names:  # in turns, so that a machine whose speed drifts favours none
            print(line := json.dumps([name, TURNS[name](turns)]), flush=True)
            with log.open("a") as file:
                print(line, file=file)
    finally:
        kafka.stop(crash=True)


with tempfile.TemporaryDirectory() as work:
    log = arguments.log or Path(work, "turns.jsonl")
    log.touch()
    wanted = [name for name in TURNS if name in arguments.only and (arguments.release or name != "release")]
    if wanted and arguments.rounds:
        run(wanted * arguments.rounds, log, Path(work))
    logged = defaultdict(list)
    for name, figures in map(json.loads, log.read_text().splitlines()):
        logged[name].append(figures)
    report(logged, device.type, arguments.workers)
if "agreement" in arguments.only:
    agreement(arguments.corpora, device, arguments.cache, f"{device.type} agreement")
if "exits" in arguments.only:
    exits(arguments.corpora, device, distinct_posts(arguments.corpora, arguments.posts)[: arguments.posts])
