"""Runs records through three workers that are killed and frozen, on a broker that restarts, and checks the books.

python -m tests.support.chaos [--delivery exactly_once] [--records 50000] [--faults 20] [--seed 0] [--hasty]

It starts its own Apache Kafka on loopback, and signals only the processes that it started.
"""

import argparse
import json
import os
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.brokers import ApacheKafka, until
from tests.support.workers import Site

FAULTS = ["kill -9", "SIGTERM", "SIGSTOP", "join", "broker restart"]
# A tiny model with no encoder starts quickly, and delivery does not depend on the model.
MODELS = {"labels": Path(__file__).parents[1] / "fixtures/bundles-1/paper-labels"}
OPTIONS = {"session_timeout_ms": 3000, "transaction_timeout_ms": 5000, "max_poll_interval_ms": 20_000}


def audit(posts, verdicts, letters):
    """From what a second client read of the three topics, and nothing that the workers say of themselves."""
    expected = {}
    for message in posts:
        if message.value() is not None:
            good = message.value().endswith(b"}")
            expected[message.partition(), message.offset()] = json.loads(message.value())["id"] if good else "dead"
    seen, wrong, disordered, latest = Counter(), 0, 0, {}
    for message in verdicts:
        verdict = json.loads(message.value())
        source = verdict["source"]["partition"], verdict["source"]["offset"]
        wrong += expected.get(source) != verdict["id"]
        if not seen[source]:
            lane = source[0], message.partition()
            disordered += source[1] < latest.get(lane, -1)
            latest[lane] = source[1]
        seen[source] += 1
    for message in letters:
        source = tuple(map(int, dict(message.headers())["textsift.source"].split(b":")[1:]))
        wrong += expected.get(source) != "dead"
        seen[source] += 1
    lost, repeated = len(expected.keys() - seen.keys()), seen.total() - len(seen)
    return {"records": len(posts), "lost": lost, "repeated": repeated, "wrong": wrong, "out of order": disordered}


class Chaos:
    def __init__(self, kafka, folder, delivery, seed, hasty=False):
        self.kafka, self.site, self.draw = kafka, Site(kafka, MODELS, folder), random.Random(seed)
        self._delivery, self._seed, self._sent = delivery, seed, 0
        self._program = ("-m", "tests.support.hasty_worker" if hasty else "textsift")
        self._producer = kafka.producer(message_timeout_ms=0)
        self.workers = []

    def join(self):
        changes = {"kafka": {"delivery": self._delivery}, "options": OPTIONS, "worker": {"window_tokens": 300}}
        worker = self.site.process(program=self._program, env=os.environ | {"OMP_NUM_THREADS": "1"}, **changes)
        self.workers.append(worker)

    def send(self, count, seconds):
        """One record in fifty is cut off, and one in a hundred is a tombstone."""
        for burst in range(20):
            for _ in range(count * (burst + 1) // 20 - count * burst // 20):
                id = self._sent = self._sent + 1
                value = json.dumps({"id": id, "text": f"the coach saw goal {id}"})[: -1 if id % 50 == 0 else None]
                self._producer.produce(self.site.posts, None if id % 100 == 1 else value, f"k{id % 97}")
            self._producer.poll(0)
            time.sleep(seconds / 20)

    def strike(self, fault):
        victim = self.draw.choice(self.workers)
        if fault == "broker restart":
            self.kafka.stop(crash=self.draw.random() < 0.5)
            self.kafka.start()
        elif fault == "SIGSTOP":
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(OPTIONS["session_timeout_ms"] / 1000 + self.draw.uniform(1, 3))
            victim.process.send_signal(signal.SIGCONT)
        elif fault == "join":
            self.join()
        else:
            self.workers.remove(victim)
            victim.process.send_signal(signal.SIGKILL if fault == "kill -9" else signal.SIGTERM)
            assert victim.process.wait(30) in (0, -signal.SIGKILL), victim.last_words()
            if len(self.workers) < 3:
                self.join()

    def run(self, records, faults):
        site = self.site
        self.kafka.create(site.posts, 6)
        try:
            for _ in range(3):
                self.join()
            for i, fault in enumerate(faults):
                for worker in self.workers:
                    worker.ready()
                # Posts flow before, during and after each fault.
                share = records * (i + 1) // len(faults) - records * i // len(faults)
                flow = threading.Thread(target=self.send, args=(share, 3))
                flow.start()
                time.sleep(self.draw.uniform(1, 2))
                self.strike(fault)
                flow.join()
            assert self._producer.flush(120) == 0
            site.caught_up()
            assert all(worker.alive() for worker in self.workers), [w.last_words() for w in self.workers]
        finally:
            site.close()
        # An abandoned transaction holds readers back until it expires.
        until(lambda: self._settled(site.verdicts) and self._settled(site.dead_letters))
        return audit(*(self.kafka.read(topic) for topic in (site.posts, site.verdicts, site.dead_letters)))

    def _settled(self, topic):
        return self.kafka.ends(topic, "read_committed") == self.kafka.ends(topic, "read_uncommitted")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delivery", choices=["at_least_once", "exactly_once"], default="at_least_once")
    parser.add_argument("--records", type=int, default=50_000)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hasty", action="store_true", help="commit before the acknowledgement: the check must fail")
    arguments = parser.parse_args()
    draw = random.Random(arguments.seed)
    faults = [fault for _ in range(arguments.faults) for fault in draw.sample(FAULTS, len(FAULTS))][: arguments.faults]
    with tempfile.TemporaryDirectory() as folder:
        kafka = ApacheKafka(Path(folder)).start()
        try:
            chaos = Chaos(kafka, Path(folder), arguments.delivery, arguments.seed, arguments.hasty)
            found = chaos.run(arguments.records, faults)
        finally:
            kafka.stop(crash=True)
    print(json.dumps({"delivery": arguments.delivery, "faults": Counter(faults)} | found))
    repeated = arguments.delivery == "exactly_once" and found["repeated"]
    raise SystemExit(int(bool(found["lost"] or found["wrong"] or found["out of order"] or repeated)))


if __name__ == "__main__":
    main()
