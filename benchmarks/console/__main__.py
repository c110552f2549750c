"""python -m benchmarks.console [--only rate million faults]: each on SQLite and on PostgreSQL, with Apache Kafka."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.console import faults, million, rate
from benchmarks.console.bench import Bench
from benchmarks.tables import publish
from harness.brokers import ApacheKafka
from harness.consoles import Team
from harness.postgres import Postgres
from harness.workers import Site
from textsift.config.settings import STARTERS

PARTS = {"rate": rate, "million": million, "faults": faults}


def rows(name: str, kafka: ApacheKafka, postgres: Postgres) -> Iterator[list[object]]:
    for server in (None, postgres):
        with tempfile.TemporaryDirectory() as folder, closing(Site(kafka, STARTERS, Path(folder))) as site:
            for topic in (site.posts, site.verdicts, site.feedback):
                kafka.create(topic, rate.PARTITIONS)
            team = Team(site, server.new_database() if server else f"sqlite:///{folder}/console.db")
            yield ["PostgreSQL" if server else "SQLite", *PARTS[name].measure(Bench(team, kafka, server))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    chosen = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        kafka = ApacheKafka(Path(folder)).start()
        try:
            for name in chosen:
                publish("console.md", name, ["database", *PARTS[name].HEADINGS], list(rows(name, kafka, postgres)))
        finally:
            kafka.stop(crash=True)


if __name__ == "__main__":
    main()
