"""Every worker follows the state topic, and serves the newest whole snapshot in it."""

import logging
import time
from collections.abc import Callable
from contextlib import closing

from textsift.daemon.monitoring.health import Health
from textsift.kafka import Cluster, Consumer, Unavailable
from textsift.kafka.reading import read_to_end
from textsift.serving.registry import ModelRegistry
from textsift.state.chunks import Assembly, StateKey
from textsift.state.snapshots import CORRECTIONS, SERVING, Snapshot

log = logging.getLogger(__name__)


def follow_state(cluster: Cluster, registry: ModelRegistry, health: Health, caught_up: Callable[[], None]) -> None:
    """Hands the registry each newest whole snapshot, until the worker stops."""
    assembly = Assembly(cluster.settings.group, lambda key: key.name in (SERVING, CORRECTIONS))
    changed: set[StateKey] = set()
    behind = True
    with closing(Consumer(cluster)) as consumer:
        while not health.stopping.is_set():
            try:
                for records in read_to_end(consumer, cluster.settings.state) if behind else [consumer.poll(0.2)]:
                    changed |= assembly.add(records)
            except Unavailable as error:
                log.warning("%s; trying again", error)
                time.sleep(0.5)
                continue
            while changed:
                content = assembly.whole.get(key := changed.pop())
                registry.take_snapshot(key.model, key.base, Snapshot.from_bytes(content) if content else None)
            if behind:
                behind = False
                caught_up()
