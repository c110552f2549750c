"""Puts a worker together from its settings, and runs it."""

import logging
from collections.abc import Callable
from contextlib import ExitStack

from textsift.config.settings import Settings
from textsift.daemon.client import Cluster, Member
from textsift.daemon.health import Health
from textsift.daemon.http import serving
from textsift.daemon.publisher import Publisher
from textsift.models.manifest import locate, read_manifest
from textsift.models.policy import policy_for

log = logging.getLogger(__name__)

_WINDOW_TOKENS = {"cpu": 4096, "cuda": 65_536}


def serve(settings: Settings, health: Health, started: Callable[[], None] = lambda: None) -> None:
    """Until `health.stopping` is set. Whatever is quick to check comes first, so that a mistake shows at once."""
    kafka = settings.kafka
    policy = policy_for(
        settings.rules, {name: read_manifest(locate(source))[0] for name, source in settings.models.items()}
    )
    cluster = Cluster(kafka)
    with ExitStack() as stack:
        address = stack.enter_context(serving(settings.http, health))
        written = [*settings.outputs, kafka.dead_letters]
        cluster.ensure_topics({topic: {} for topic in written})

        from textsift.daemon.judge import Judge, try_out
        from textsift.daemon.tally import Tally
        from textsift.daemon.worker import Worker
        from textsift.models.bundle import Shelf
        from textsift.models.device import choose_device
        from textsift.models.engine import Engine

        shelf = Shelf(choose_device(settings.worker.device), settings.worker.encoder)
        engine = Engine({name: shelf.open(source) for name, source in settings.models.items()}, policy)
        try_out(engine)
        engine.seconds.clear()
        log.info("models: %s", ", ".join(f"{name} {bundle.version}" for name, bundle in engine.bundles.items()))
        inputs = [route.input for route in settings.routes]
        publisher = Publisher(cluster, written)
        member = Member(cluster, kafka.group, inputs, group_instance_id=kafka.instance_id)
        judge = Judge(engine, settings.routes, kafka.dead_letters, publisher.limits)
        window_tokens = settings.worker.window_tokens or _WINDOW_TOKENS[shelf.device.type]
        log.info("reading %s as group %s; metrics at %s/metrics", ", ".join(inputs), kafka.group, address)
        started()
        Worker(member, judge, publisher, Tally(inputs), health, window_tokens, settings.worker.buffer_bytes).run()
        if health.failure:
            raise health.failure
    log.info("stopped")
