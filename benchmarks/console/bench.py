"""What each part is given, and the traffic that it sends."""

import json
import os
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Producer

from harness.brokers import ApacheKafka
from harness.consoles import HARMS, Team, verdict
from harness.postgres import Postgres
from harness.toys import FILLER, THEMES

_WORDS = [*FILLER, *(word for words in THEMES.values() for word in words)]


class Pair(NamedTuple):
    """A post, and its verdict with no text."""

    id: str
    action: str
    partition: int
    post: bytes
    verdict: bytes


def cpu_seconds(pid: int) -> float:
    """With its children's that have ended."""
    with suppress(FileNotFoundError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0


@dataclass
class Bench:
    team: Team
    kafka: ApacheKafka
    postgres: Postgres | None

    def cpu(self, console_pid: int) -> float:
        """Seconds so far, of the console and its database."""
        return sum(map(cpu_seconds, [console_pid, *(self.postgres.pids if self.postgres else [])]))

    def traffic(self, count: int, review: float, block: float, partitions: int) -> Iterator[Pair]:
        """Different texts of 25 words, by 50,000 authors in 20 channels. The input topic must be empty."""
        draw, topic = random.Random(0), self.team.site.posts
        for number in range(count):
            action = "review" if (lot := draw.random()) < review else "block" if lot < review + block else "allow"
            scores = {} if action == "allow" else {draw.choice(["spam", *HARMS]): round(draw.uniform(0.3, 1), 4)}
            id, (offset, partition) = f"p{number}", divmod(number, partitions)
            post = {"id": id, "text": f"{' '.join(draw.choices(_WORDS, k=25))} {number}"}
            post |= {"author": f"u{draw.randrange(50_000)}", "channel": f"c{draw.randrange(20)}"}
            judged = verdict(id, action, scores, topic, partition, offset)
            yield Pair(id, action, partition, json.dumps(post).encode(), json.dumps(judged).encode())

    def send(self, producer: Producer, pairs: Sequence[Pair]) -> None:
        """A verdict is written only once its post is."""
        site = self.team.site
        for topic in (site.posts, site.verdicts):
            for pair in pairs:
                producer.produce(topic, pair.post if topic == site.posts else pair.verdict, pair.id, pair.partition)
            assert producer.flush(300) == 0
