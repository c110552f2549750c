"""Looks at all that a worker would need, changes nothing, and says what to mend."""

import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from textsift.config.settings import RegistrySettings, Settings
from textsift.context.tracker import ONLY_A_PART, Tracker
from textsift.cores import Rank, cores
from textsift.daemon.topics import learns, own_topics
from textsift.decision.policy import Policy
from textsift.decision.thresholds import idle_thresholds
from textsift.errors import TextsiftError
from textsift.kafka import Cluster
from textsift.messages.formats.decoders import decoders_for
from textsift.state import retention

if TYPE_CHECKING:
    from textsift.models.bundle import Bundle, BundleLoader


class Finding(NamedTuple):
    level: str  # ok, note or FIX
    subject: str
    text: str
    exit_code: int = 0


def _failed(subject: str, error: TextsiftError) -> Finding:
    return Finding("FIX", subject, str(error), error.exit_code)


def findings(settings: Settings) -> Iterator[Finding]:
    bundles: dict[str, Bundle] = {}
    yield from _models(settings, bundles)
    manifests = {name: bundle.manifest for name, bundle in bundles.items()}
    policy = None
    try:
        policy = Policy.load(settings, manifests)
    except TextsiftError as error:
        yield _failed("policy", error)
    else:
        yield from _policy(policy)
    if settings.context.enabled:
        yield _context(settings)
    try:
        socket.create_server((settings.http.host, settings.http.port)).close()
    except OSError as error:
        yield Finding("note", "http", f"{error.strerror}; unless a worker is running, choose another http.port")
    try:
        cluster = Cluster(settings.kafka)
        yield from _topics(settings, cluster, learns(settings, manifests))
    except TextsiftError as error:
        yield _failed("broker", error)
        return
    if settings.registry:
        yield _registry(settings.registry)
    if policy and bundles.keys() == settings.models.keys():
        yield from _routes(settings, cluster, bundles, policy)


def _policy(policy: Policy) -> Iterator[Finding]:
    yield Finding("ok", "policy", f"{len(policy.thresholds)} thresholds and {len(policy.rules)} rules, {policy.digest}")
    for idle in idle_thresholds(policy.thresholds):
        yield Finding("note", "policy", idle)
    for rule in policy.rules:
        listed = _first(rule.first, rule.size)
        yield Finding("ok" if rule.size else "note", "policy", f"{rule}{listed}")
        if rule.exceptions:
            yield Finding("ok", "policy", f"rule {rule.name}, except{_first(rule.first_exceptions, rule.exceptions)}")


def _context(settings: Settings) -> Finding:
    if not settings.context.url:
        alone = settings.worker.processes == 1
        return Finding(
            "ok" if alone else "note", "context", f"if there are several, {ONLY_A_PART}" if alone else ONLY_A_PART
        )
    try:
        Tracker.open(settings.context, settings.kafka.group).store.check()
    except TextsiftError as error:
        return Finding("FIX", "context", f"verdicts would go without it: {error}", error.exit_code)
    return Finding("ok", "context", "the shared store answers")


def _first(entries: tuple[str, ...], size: int) -> str:
    shown = [repr(entry[:60]) for entry in entries] + ["…"] * (size > len(entries))
    return f": {', '.join(shown)}" if shown else ""


def _registry(settings: RegistrySettings) -> Finding:
    from textsift.messages.formats.registry_client import RegistryClient

    try:
        with RegistryClient(settings) as client:
            client.check()
    except TextsiftError as error:
        return _failed("registry", error)
    return Finding("ok", "registry", "answers")


def _routes(settings: Settings, cluster: Cluster, bundles: dict[str, "Bundle"], policy: Policy) -> Iterator[Finding]:
    """A route that rejects all of several records is most likely wrong. One that rejects some may have met junk."""
    from textsift.admin.samples import newest_records, try_route
    from textsift.judge.step import Judge, direct
    from textsift.models.engine import Engine

    judge = Judge(direct(Engine(bundles)), policy)
    for route in settings.routes:
        subject = f"route {route.input}"
        try:
            records = newest_records(cluster, route.input) if route.input in cluster.topics() else []
            with decoders_for([route], settings.registry) as decoders:
                trial = try_route(route, decoders[route.format], records, list(bundles), judge)
        except TextsiftError as error:
            yield Finding("note", subject, f"could not be tried: {error}")
            continue
        told = f"of its newest {len(records)} records, {trial}" if records else "has no records to try it on"
        if trial.dead_letters.total() >= 3 and not trial.verdicts:
            yield Finding("FIX", subject, f"{told}; check its format and text_field", 1)
        else:
            yield Finding("ok" if trial.verdicts and not trial.dead_letters else "note", subject, told)


def _models(settings: Settings, bundles: dict[str, "Bundle"]) -> Iterator[Finding]:
    """Also fills `bundles`, with the models that open."""
    from textsift.models.engine import Engine
    from textsift.serving.loading import bundle_loader

    try:
        processes = cores() if settings.worker.processes == "auto" else settings.worker.processes
        loader = bundle_loader(settings.worker, Rank(0, processes))
        yield Finding("ok", "device", str(loader.device))
    except TextsiftError as error:
        yield _failed("device", error)
        loader = bundle_loader(settings.worker.model_copy(update={"device": "cpu"}))
    sources = [("model", *entry) for entry in settings.models.items()]
    for role, name, source in sources + [("shadow", name, shadow.bundle) for name, shadow in settings.shadow.items()]:
        try:
            bundle = loader.open(source)
            Engine({name: bundle}).warm_up()
        except TextsiftError as error:
            yield _failed(f"{role} {name}", error)
        else:
            bundles.setdefault(name, bundle)
            yield Finding("ok", f"{role} {name}", f"{bundle.version}, {bundle.manifest.kind}, from {source}")
    if loader.device.type == "cuda":
        yield from _gpu(loader, {name: bundles[name] for name in settings.models if name in bundles})


def _gpu(loader: "BundleLoader", bundles: dict[str, "Bundle"]) -> Iterator[Finding]:
    """A fast path that failed is only a note, since the worker goes on without it."""
    from textsift.admin.gpu_check import speed_test
    from textsift.models.gpu.memory import is_out_of_memory

    for path, state, detail in loader.self_check.outcomes.values():
        yield Finding("ok" if state == "on" else "note", f"fast path {path}", f"{state}; {detail}")
    try:
        if bundles:
            yield Finding("ok", "speed", speed_test(bundles, loader.device))
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        yield Finding(
            "FIX", "speed", "the GPU ran out of memory; raise worker.gpu_memory_mb, or run fewer processes", 1
        )


def _topics(settings: Settings, cluster: Cluster, learning: bool) -> Iterator[Finding]:
    kafka = settings.kafka
    present = cluster.topics()
    yield Finding("ok", "broker", str(kafka.bootstrap))
    inputs, processes = [route.input for route in settings.routes], settings.worker.processes
    needs = {topic: ["WRITE"] for topic in own_topics(settings, learning)} | {topic: ["READ"] for topic in inputs}
    needs |= {kafka.feedback: ["READ"], kafka.state: ["READ", "WRITE"]} if learning else {}
    rights = cluster.rights(needs)
    for topic in [*inputs, *own_topics(settings, learning)]:
        subject = f"topic {topic}"
        if lacking := [right for right in needs[topic] if right not in rights.get(topic, needs[topic])]:
            yield Finding(
                "FIX", subject, f"the broker's ACLs do not let this user {' or '.join(lacking).lower()} it", 1
            )
        elif topic in present:
            yield Finding("ok", subject, f"{present[topic]} partitions")
        elif topic in inputs:
            yield Finding("FIX", subject, "does not exist; create it, as the worker never creates an input", 1)
        elif kafka.create_topics:
            yield Finding("note", subject, "does not exist yet; the worker will create it")
        else:
            yield Finding("FIX", subject, "does not exist; create it, or set kafka.create_topics", 1)
    if settings.context.enabled and (waves := settings.context.waves) not in present and not kafka.create_topics:
        yield Finding("note", f"topic {waves}", "does not exist; until you create it, waves are not announced")
    if isinstance(processes, int) and processes > (partitions := sum(present.get(t, processes) for t in inputs)):
        yield Finding("note", "processes", f"{processes} for {partitions} input partitions, so some will be idle")
    if learning and kafka.state in present:
        policy = cluster.topic_setting([kafka.state], "cleanup.policy")[kafka.state]
        if policy not in (None, "compact"):
            yield Finding("FIX", f"topic {kafka.state}", f"cleanup.policy is {policy}; set it to compact", 1)
    limits = {
        kafka.state: retention.state_limits(settings.retention),
        kafka.feedback: retention.log_limits(settings.retention),
    }
    for topic in (topic for topic in limits if learning and topic in present):
        if longer := retention.exceeded(cluster, topic, limits[topic]):
            advice = f"`forget` and expiry will set {retention.spelt(longer)}, if this user may alter it"
            yield Finding(
                "note", f"topic {topic}", f"its files may keep erased text beyond retention.erase_days; {advice}"
            )
