"""Starts the console: its HTTP server, and the threads that talk to Kafka. None of them stops for another's trouble."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Protocol

import uvicorn

from textsift.config.settings import ConsoleSettings, Settings
from textsift.console import accounts, metrics
from textsift.console.cases import erasure, quality, queue
from textsift.console.desk import Desk
from textsift.console.storage.database import Database
from textsift.console.streams.asker import Asker
from textsift.console.streams.intake import Intake
from textsift.console.streams.learners import Learners, note_configured
from textsift.console.streams.sender import Sender
from textsift.console.streams.undoer import Undoer
from textsift.console.web.app import create_app
from textsift.errors import TextsiftError, UsageError, described
from textsift.kafka import Cluster
from textsift.kafka.cluster import TopicPlan

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_UPKEEP_SECONDS = 60


class Job(Protocol):
    def step(self) -> None: ...

    def close(self) -> None: ...


@dataclass
class Upkeep:
    """Expires what is old, and notes the queue's size for the charts."""

    desk: Desk
    text_seconds: float  # 0 keeps texts for ever
    pause: Callable[[float], object]

    def step(self) -> None:
        now, backlog = self.desk.now(), self.desk.backlog(recount=True)
        if self.text_seconds:
            erasure.expire(self.desk.database, now - self.text_seconds)
        with self.desk.database.writing() as db:
            accounts.expire(db, now)
            queue.expire(db, now)
            quality.note_backlog(db, now, backlog)
        self.desk.troubles.pop("upkeep", None)
        self.pause(min(_UPKEEP_SECONDS, self.text_seconds or _UPKEEP_SECONDS))

    def close(self) -> None:
        """It holds nothing."""


@contextmanager
def console(settings: Settings, database: Database) -> Iterator[str]:
    """Serves until the block ends, and gives the address. It starts whether or not Kafka is there."""
    cluster, desk, stopping = Cluster(settings.kafka), Desk(database, settings.console), threading.Event()
    note_configured(settings, database)

    def decisions() -> Sender:
        cluster.ensure_topics({settings.console.decisions: TopicPlan()})
        return Sender(cluster, database, settings.console.decisions, "decision", stopping.wait)

    jobs: dict[str, Callable[[], Job]] = {
        "intake": lambda: Intake(settings, cluster, database, stopping.wait),
        "decisions": decisions,
        "feedback": lambda: Sender(cluster, database, settings.kafka.feedback, "feedback", stopping.wait),
        "undo": lambda: Undoer(cluster, database, stopping.wait),
        "learners": lambda: Learners(cluster, database, stopping.wait),
        "reasons": lambda: Asker(cluster, desk, stopping.wait),
        "upkeep": lambda: Upkeep(desk, settings.retention.text_days * quality.DAY, stopping.wait),
    }
    options = uvicorn.Config(
        create_app(desk), log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(options)
    with _listener(settings.console) as listener:
        threads = [threading.Thread(target=server.run, args=([listener],), name="console", daemon=True)]
        for name, start in jobs.items():
            threads.append(
                threading.Thread(target=_keep_at, args=(name, start, desk, stopping), name=name, daemon=True)
            )
        for thread in threads:
            thread.start()
        host, port, *_ = listener.getsockname()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            threads[0].join(10)
            stopping.set()
            for thread in threads[1:]:
                thread.join(1)  # whatever it leaves undone is still in the database, or in Kafka


def _listener(settings: ConsoleSettings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        place = f"{settings.host}:{settings.port}"
        raise UsageError(f"cannot serve the console on {place}: {error.strerror}; see --host and --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _keep_at(name: str, start: Callable[[], Job], desk: Desk, stopping: threading.Event) -> None:
    """Steps a job for ever, and starts it afresh after a failure. Each new cause is logged once."""
    metrics.TROUBLE.labels(name).set_function(lambda: name in desk.troubles)
    while not stopping.is_set():
        try:
            with closing(start()) as job:
                while not stopping.is_set():
                    job.step()
                    if desk.troubles.pop(name, None):
                        log.info("the console's %s works again", name)
        except Exception as error:
            cause = str(error) if isinstance(error, TextsiftError) else described(error)
            if desk.troubles.get(name) != cause and not stopping.is_set():
                log.error("the console's %s failed, and will be tried again: %s", name, cause)
            desk.troubles[name] = cause
            stopping.wait(_RETRY_SECONDS)
