"""Puts a worker together from its settings, and runs it."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from textsift.config.settings import Settings
from textsift.context.tracker import Tracker
from textsift.cores import ALONE, Rank
from textsift.daemon.context.watch import ContextWatch
from textsift.daemon.monitoring.health import Health
from textsift.daemon.monitoring.http import serve_monitoring
from textsift.daemon.reloads import Reloads
from textsift.daemon.topics import ensure_shadow_topics, learns, own_topics, waves_plan
from textsift.daemon.web import listener
from textsift.daemon.web.hosted.mapping import check_mappings
from textsift.decision.thresholds import thresholds_for
from textsift.judge.counting import Counting
from textsift.kafka import Cluster, GroupConsumer
from textsift.messages.feedback import Feedback
from textsift.messages.records import Record
from textsift.models.manifest import manifests_of
from textsift.state.learning_models import UNLEARNED

if TYPE_CHECKING:
    from textsift.serving.inference import InferenceQueue
    from textsift.serving.registry import ModelRegistry

log = logging.getLogger(__name__)

_WINDOW_TOKENS = {"cpu": 8192, "cuda": 65_536}
_WINDOW_TOKENS_BESIDE_CALLS = {"cpu": 1536, "cuda": 65_536}  # a call may have to wait for a whole window
_CHARACTERS_A_TOKEN = 4
_QUEUE_CHARACTERS = {"cpu": 65_536, "cuda": 1_048_576}  # in each lane of the inference queue


def serve(
    settings: Settings,
    health: Health,
    started: Callable[[], None] = lambda: None,
    http: bool = True,
    reloads: Reloads | None = None,
    stream: bool = True,
    rank: Rank = ALONE,
) -> None:
    """Until `health.stopping` is set. What is quick to check comes before torch, so that mistakes show at once.

    `http` is false under a supervisor, which serves the metrics itself. With no `stream` there is only the API.
    """
    manifests = manifests_of(settings.models)
    thresholds_for(settings.thresholds, manifests)
    learning = learns(settings, manifests)
    cluster = Cluster(settings.kafka) if stream else None
    with ExitStack() as stack:
        address = stack.enter_context(serve_monitoring(settings.http, health)) if http else None
        api_socket = None
        if settings.api.port is not None:
            check_mappings(settings.api, {name: manifests[name] for name in settings.api_route.models or manifests})
            api_socket = stack.enter_context(listener.bind(settings.api, shared=not http))
        if cluster:
            cluster.ensure_topics(own_topics(settings, learning))
        if cluster and reloads:
            reloads.prepare = partial(ensure_shadow_topics, cluster)
        if address:
            log.info("metrics at %s/metrics", address)
        watch = None
        if settings.context.enabled:
            watch = ContextWatch(settings, cluster, waves_plan(settings.retention), health, stack)
        if watch and rank.processes > 1:
            watch.sees_a_part()
        context = Counting(watch.tracker, watch.note) if watch else None
        registry, queue, window_tokens = _start_models(settings, health, reloads, rank, stack)
        stack.callback(health.stopping.set)
        started()
        if cluster and learning:
            _start_learning(settings, cluster, registry, watch.tracker if watch else None, queue, health, stack)
        elif learning:
            log.warning(UNLEARNED, "`serve`", "use `textsift run --api-port`")
        versions = (f"{name} {bundle.version}" for name, bundle in registry.served.engine.bundles.items())
        log.info("models: %s", ", ".join(versions))
        if api_socket and not health.stopping.is_set():
            _start_api(settings, api_socket, cluster, learning, registry, queue, context, health, stack)
        if cluster:
            sharing = watch.sees_a_part if watch else lambda: None
            _run_pipeline(settings, cluster, registry, queue, context, sharing, health, window_tokens)
        else:
            _watch_calls(queue, health)
        if health.failure:
            raise health.failure
    log.info("stopped")


def _start_models(
    settings: Settings, health: Health, reloads: Reloads | None, rank: Rank, stack: ExitStack
) -> tuple["ModelRegistry", "InferenceQueue", int]:
    """Needs no Kafka. Also returns the tokens of a window, which depend on the device."""
    from textsift.daemon.monitoring.gpu import show_fast_paths, watch_gpu
    from textsift.daemon.monitoring.models import ModelGauges, record_usage
    from textsift.serving.inference import InferenceQueue
    from textsift.serving.loading import ModelSet, bundle_loader
    from textsift.serving.registry import ModelRegistry
    from textsift.serving.threads import batches_at_once

    loader = bundle_loader(settings.worker, rank)
    registry = ModelRegistry(ModelSet.load(settings, loader), settings.worker.cached_results, ModelGauges().show)
    windows = _WINDOW_TOKENS if settings.api.port is None else _WINDOW_TOKENS_BESIDE_CALLS
    window_tokens = settings.worker.window_tokens or windows[loader.device.type]
    batch_size = window_tokens * _CHARACTERS_A_TOKEN
    capacity = settings.api.queue_characters or _QUEUE_CHARACTERS[loader.device.type]
    threads = batches_at_once(loader.device, settings.worker.runtime)
    if settings.api.port is not None:  # each window under way slows the calls beside it
        threads = min(threads, 2)
    queue = stack.enter_context(InferenceQueue(batch_size, capacity, record_usage, threads=threads).running())

    def take_up(new: Settings) -> None:
        old, models = registry.served.models.described(), ModelSet.load(new, loader)
        models.policy.check_may_replace(registry.served.models.policy)
        registry.take_models(models)
        show_fast_paths(loader.self_check)
        pairs = (old, models.described()), (models.described(), old)
        gone, come = ("; ".join(line for line in a if line not in b) or "nothing" for a, b in pairs)
        log.info("reloaded: in place of [%s], serving [%s]", gone, come)

    if reloads:
        health.spawn("reload", lambda: reloads.follow(take_up, health))
    if loader.device.type == "cuda":
        show_fast_paths(loader.self_check)
        health.spawn("gpu", lambda: watch_gpu(loader.device, health.stopping))
    return registry, queue, window_tokens


def _start_learning(
    settings: Settings,
    cluster: Cluster,
    registry: "ModelRegistry",
    tracker: Tracker | None,
    queue: "InferenceQueue",
    health: Health,
    stack: ExitStack,
) -> None:
    """Returns once the worker holds the newest snapshots, so that it never judges a post by older ones."""
    from textsift.daemon.learning.election import Candidate
    from textsift.daemon.learning.follower import follow_state

    caught_up = threading.Event()
    health.await_("start", "reading the newest snapshots")
    health.spawn("snapshot", lambda: follow_state(cluster, registry, tracker, health, caught_up.set))
    learner = health.spawn("learner", lambda: Candidate(cluster, settings, registry, queue, health).run())
    stack.callback(learner.join, 1.5)  # so that it leaves its group, and a successor need not wait for a timeout
    stack.callback(health.stopping.set)
    while not caught_up.wait(0.1) and not health.stopping.is_set():
        pass


def _start_api(
    settings: Settings,
    api_socket: socket.socket,
    cluster: Cluster | None,
    learning: bool,
    registry: "ModelRegistry",
    queue: "InferenceQueue",
    context: Counting | None,
    health: Health,
    stack: ExitStack,
) -> None:
    """The open calls are finished while the pipeline finishes its windows, and before the queue closes."""
    from textsift.daemon.web.app import create_app
    from textsift.daemon.web.feedback import FeedbackWriter
    from textsift.daemon.web.processor import CallProcessor
    from textsift.daemon.web.server import serving
    from textsift.state.learning_models import checked_feedback, learning_models

    def decode(record: Record) -> Feedback:
        manifests = {name: base.manifest for name, base in registry.bases.items()}
        return checked_feedback(record, learning_models(settings.learning, manifests) if learning else [], manifests)

    writer = FeedbackWriter(cluster, decode) if cluster else None
    if writer:
        health.spawn("feedback", writer.run)
        stack.callback(writer.close)
    processor = CallProcessor(registry, queue, health, settings.api_route, context, bool(settings.context.url))
    app = create_app(settings.api, processor, writer)
    log.info("API at %s", stack.enter_context(serving(app, api_socket, settings.api, health)))


def _watch_calls(queue: "InferenceQueue", health: Health) -> None:
    """With no stream, work is waiting when a call is. Returns when the worker stops."""
    from textsift.daemon.web.processor import LANE

    health.await_("start", None)
    batches = queue.batches
    while not health.stopping.wait(0.2):
        if queue.batches != batches or not queue.load(LANE):
            health.moved()
        batches = queue.batches


def _run_pipeline(
    settings: Settings,
    cluster: Cluster,
    registry: "ModelRegistry",
    queue: "InferenceQueue",
    context: Counting | None,
    sharing: Callable[[], None],
    health: Health,
    window_tokens: int,
) -> None:
    from textsift.daemon.pipeline.explainer import Explainer
    from textsift.daemon.pipeline.processor import WindowProcessor
    from textsift.daemon.pipeline.publisher import Publisher
    from textsift.daemon.pipeline.recorder import MetricsRecorder
    from textsift.daemon.pipeline.worker import Worker
    from textsift.messages.formats.decoders import decoders_for

    kafka, inputs = settings.kafka, [route.input for route in settings.routes]
    with decoders_for(settings.routes, settings.registry) as decoders:
        publisher = Publisher(cluster, [*settings.outputs, kafka.dead_letters])
        consumer = GroupConsumer(cluster, kafka.group, inputs, group_instance_id=kafka.instance_id)
        processor = WindowProcessor(
            registry, queue, settings.routes, kafka.dead_letters, publisher.limits, decoders, context
        )
        recorder = MetricsRecorder(inputs, registry)
        health.spawn("reasons", Explainer(settings, cluster, registry, queue, consumer, health.stopping).run)
        log.info("reading %s as group %s", ", ".join(inputs), kafka.group)
        buffer = settings.worker.buffer_bytes
        Worker(consumer, processor, publisher, recorder, health, window_tokens, buffer, sharing=sharing).run()
