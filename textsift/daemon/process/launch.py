"""Runs a host's workers: one in this process, or several under a supervisor."""

import ctypes
import gc
import signal
import sys
import threading
from collections.abc import Mapping
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from textsift.config.loading import load_settings, reload_settings
from textsift.config.settings import Settings
from textsift.cores import ALONE, Rank, cores, limit_threads
from textsift.daemon.monitoring.health import Health
from textsift.daemon.process.signals import catch_signals, on_stop
from textsift.daemon.process.supervisor import HALTED, Supervisor, report
from textsift.errors import Halt
from textsift.terminal import conclude, format_logs

SERVE_PORT = 8080

_M_ARENA_MAX = -8  # from malloc.h


def launch(config: Path | None, flags: Mapping[str, Any], hung_up: threading.Event, stream: bool = True) -> None:
    """Until a signal stops it. `hung_up` is from `catch_signals`. With no `stream`, the workers serve only the API."""
    settings = load_settings(config, flags)
    if not stream and settings.api.port is None:
        flags = {**flags, "api.port": SERVE_PORT}
        settings = load_settings(config, flags)
    format_logs(settings.log.format)
    count = cores() if settings.worker.processes == "auto" else settings.worker.processes
    if count == 1:
        _work(settings, config, flags, hung_up, None, stream, ALONE)
        return
    supervisor = Supervisor(settings, count, partial(_child, config, flags, stream), stream)
    on_stop(supervisor.stopping.set)
    signal.signal(signal.SIGHUP, lambda *_: supervisor.reload())
    supervisor.run()


def _child(
    config: Path | None, flags: Mapping[str, Any], stream: bool, settings: Settings, connection: Connection, rank: Rank
) -> None:
    hung_up = catch_signals()
    own = {"kafka.instance_id": settings.kafka.instance_id, "api.port": settings.api.port}  # the supervisor chose these

    def work() -> None:
        try:
            _work(settings, config, {**flags, **own}, hung_up, connection, stream, rank)
        except Halt as halt:
            halt.exit_code = HALTED
            raise

    conclude(work)


def _work(
    settings: Settings,
    config: Path | None,
    flags: Mapping[str, Any],
    hung_up: threading.Event,
    supervisor: Connection | None,
    stream: bool,
    rank: Rank,
) -> None:
    limit_threads()  # before these imports load NumPy
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)  # glibc would give each thread a heap, and each would grow to hold a window

    from textsift.daemon.reloads import Reloads
    from textsift.daemon.service import serve

    format_logs(settings.log.format)
    reloads = Reloads(hung_up, lambda: reload_settings(config, flags), settings)
    health = Health(settings.worker.stall_seconds)
    if supervisor:
        report(supervisor, lambda: (health.why_unhealthy(), health.why_unready(), reloads.running))

    def started() -> None:
        on_stop(health.stopping.set)
        gc.freeze()  # or each full collection would walk all of torch's objects, and stall the posts in flight
        gc.set_threshold(20_000)  # a window makes thousands of objects, which all go when it is done
        sys.setswitchinterval(0.001)  # an encoder's thread needs the interpreter's lock to begin its next batch
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what loading the models has freed
            trim(0)

    serve(settings, health, started=started, http=supervisor is None, reloads=reloads, stream=stream, rank=rank)
