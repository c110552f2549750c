"""The starters' posts a second from Kafka to Kafka, with no context and with Valkey.

Both workers stay up and take turns at the same backlogs, so that a change in the machine's speed reaches both.
"""

import os
import random
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import tables
from benchmarks.context.cost import running_valkey, server_seconds
from benchmarks.corpora import Row
from harness.brokers import ApacheKafka
from harness.valkey import Valkey
from harness.workers import Site
from textsift.config.settings import STARTERS
from textsift.messages.json_text import to_json

_WARM_UP, _BACKLOG, _TURNS = 500, 1700, 5


class Contender:
    def __init__(self, site: Site, server: Valkey, context: dict[str, object]) -> None:
        self._site, self._server, self._done = site, server, 0
        for topic in (site.posts, site.verdicts):
            site.broker.create(topic, 1)
        self.worker = site.process(fresh=True, context=context, learning={"enabled": False})
        self._producer = site.broker.producer(linger_ms=200)

    def run(self, values: Sequence[bytes]) -> tuple[float, float]:
        """Posts a second, up to the last verdict's timestamp, and the worker's and Valkey's CPU microseconds a post."""
        used = self._cpu_seconds()
        for value in values:
            self._producer.produce(self._site.posts, value)
        started = time.time()
        self._producer.flush()
        self._done += len(values)
        while self.worker.metric("textsift_verdicts_total") < self._done:
            assert self.worker.alive(), self.worker.last_words()
            time.sleep(0.5)
        used = self._cpu_seconds() - used
        ended = self._site.broker.read(self._site.verdicts, self._done)[-1].timestamp()[1] / 1000
        return len(values) / (ended - started), used / len(values) * 1e6

    def _cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.worker.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") + server_seconds(self._server)


def compare(rows: Sequence[Row]) -> None:
    """The posts come shuffled and within one window, which gives context more to do than the streams' own pace."""
    values = [to_json(row) for row in random.Random(0).sample(rows, _WARM_UP + _BACKLOG * _TURNS)]
    with ExitStack() as stack:
        folder, server = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(running_valkey())
        kafka = ApacheKafka(folder).start()
        stack.callback(kafka.stop, crash=True)
        contenders = []
        contexts: list[dict[str, object]] = [{"enabled": False}, {"url": server.url, "timeout_seconds": 60}]
        for context in contexts:
            stack.callback((site := Site(kafka, STARTERS, folder)).close)
            contenders.append(Contender(site, server, context))
        for each in contenders:
            each.worker.ready()
            each.run(values[:_WARM_UP])
        turns = []
        for turn, start in enumerate(range(_WARM_UP, len(values), _BACKLOG)):
            order = -1 if turn % 2 else 1
            turns.append([each.run(values[start : start + _BACKLOG]) for each in contenders[::order]][::order])
            print(*(f"{rate:.0f} a second at {cpu:,.0f} µs" for rate, cpu in turns[-1]), sep=", with Valkey ")
        missed = contenders[1].worker.metric("textsift_context_posts_total", outcome="unavailable")
        assert not missed, "some posts went without context"
    rows_shown = [
        [name, *(round(median(turn[i][figure] for turn in turns)) for figure in (0, 1))]
        for i, name in enumerate(["none", "Valkey"])
    ]
    tables.show("kafka", ["context", "posts a second", "CPU µs a post"], rows_shown)
    lost = median(1 - shared[0] / plain[0] for plain, shared in turns)
    print(f"In the median turn, Valkey cost {lost:.1%} of the throughput.")
