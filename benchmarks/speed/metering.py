"""Splits a worker's CPU time into the encoder's, the label search's, and the rest, which is the host's own work."""

import time
from typing import Any

import torch
from prometheus_client import Counter

from harness.workers import Served
from textsift.models.encoder.encoder import Encoder
from textsift.models.labels.model import LabelsModel

PARTS = {"encoder": (Encoder, "run"), "label search": (LabelsModel, "_search")}
STAGES = ("messages", "normalise", "tokenize", "encode", "spam", "labels", "topic", "results", "publish")


def meter() -> None:
    """Runs in the worker before it starts. With one thread, each part's work is done by the thread that asks for it."""
    torch.set_num_threads(1)
    seconds = Counter("benchmark_cpu_seconds_total", "CPU time in each part.", ["part"])

    def metered(method: Any, part: str) -> Any:
        def call(*arguments: Any) -> Any:
            started = time.thread_time()
            result = method(*arguments)
            seconds.labels(part).inc(time.thread_time() - started)
            return result

        return call

    for part, (owner, name) in PARTS.items():
        setattr(owner, name, metered(getattr(owner, name), part))


def readings(worker: Served) -> dict[str, float]:
    """Seconds so far. The process's CPU time counts all its threads, and so includes the Kafka client's."""
    found = {stage: worker.metric("textsift_stage_seconds_sum", stage=stage) for stage in STAGES}
    found |= {part: worker.metric("benchmark_cpu_seconds_total", part=part) for part in PARTS}
    return found | {"process": worker.metric("process_cpu_seconds_total")}
