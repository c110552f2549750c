"""Every worker follows the state topic, and serves the newest whole snapshot and the decisions on waves in it.

Workers do not each replay the feedback, because vectors differ in their last digits by device and batch, and so their
copies of a model would drift apart.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing

from textsift.context.tracker import Tracker
from textsift.daemon.monitoring.health import Health
from textsift.kafka import Cluster, Consumer, Unavailable
from textsift.kafka.reading import read_to_end
from textsift.serving.registry import ModelRegistry
from textsift.state.chunks import Assembly, StateKey
from textsift.state.snapshots import CORRECTIONS, SERVING, Snapshot
from textsift.state.waves import DECISIONS, authors_to_forget, read_decisions

log = logging.getLogger(__name__)


def follow_state(
    cluster: Cluster, registry: ModelRegistry, tracker: Tracker | None, health: Health, caught_up: Callable[[], None]
) -> None:
    """Hands the registry each newest whole snapshot, until the worker stops."""
    assembly = Assembly(cluster.settings.group, lambda key: key.name in (SERVING, CORRECTIONS) or key == DECISIONS)
    changed: set[StateKey] = set()
    behind = True
    with closing(Consumer(cluster)) as consumer:
        while not health.stopping.is_set():
            try:
                for records in read_to_end(consumer, cluster.settings.state) if behind else [consumer.poll(0.2)]:
                    changed |= assembly.add(records)
                    if tracker and tracker.in_memory and not behind:
                        for author in authors_to_forget(records, cluster.settings.group):
                            tracker.store.forget(author)
            except Unavailable as error:
                log.warning("%s; trying again", error)
                time.sleep(0.5)
                continue
            while changed:
                content = assembly.whole.get(key := changed.pop())
                if key != DECISIONS:
                    registry.take_snapshot(key.model, key.base, Snapshot.from_bytes(content) if content else None)
                elif tracker:
                    tracker.take_decisions(read_decisions(content))
            if behind:
                behind = False
                caught_up()
