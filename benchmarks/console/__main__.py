"""python -m benchmarks.console [--only rate million faults marks]: with Apache Kafka, on both databases."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.console import faults, marks, million, rate
from benchmarks.console.bench import Bench
from benchmarks.tables import show
from harness.brokers import ApacheKafka
from harness.consoles import Team
from harness.postgres import Postgres
from harness.workers import Site
from textsift.config.settings import STARTERS

PARTS = {"rate": rate, "million": million, "faults": faults, "marks": marks}


@contextmanager
def bench(kafka: ApacheKafka, server: Postgres | None) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder, closing(Site(kafka, STARTERS, Path(folder))) as site:
        for topic in (site.posts, site.verdicts, site.feedback):
            kafka.create(topic, rate.PARTITIONS)
        yield Bench(Team(site, server.new_database() if server else f"sqlite:///{folder}/console.db"), kafka, server)


def table(name: str, kafka: ApacheKafka, postgres: Postgres) -> tuple[list[str], list[list[object]]]:
    if name == "marks":  # which measures the worker, and so needs only one database
        with bench(kafka, None) as given:
            return marks.HEADINGS, marks.measure(given)
    rows = []
    for server in (None, postgres):
        with bench(kafka, server) as given:
            rows.append(["PostgreSQL" if server else "SQLite", *PARTS[name].measure(given)])
    return ["database", *PARTS[name].HEADINGS], rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    chosen = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        kafka = ApacheKafka(Path(folder)).start()
        try:
            for name in chosen:
                show(name, *table(name, kafka, postgres))
        finally:
            kafka.stop(crash=True)


if __name__ == "__main__":
    main()
