"""Workers under test, each with topics and a group of its own."""

import os
import urllib.error
import urllib.request
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import tomli_w
from prometheus_client.parser import text_string_to_metric_families

from harness.brokers import Broker, free_port, until
from harness.processes import Patch, start
from textsift.config.settings import Settings
from textsift.daemon.monitoring.health import Health
from textsift.daemon.service import serve

Values = dict[str, Any]


def write_config(path: Path, values: Values) -> Path:
    path.write_text(tomli_w.dumps(values), encoding="utf-8")
    return path


class Served:
    """What a server shows over HTTP."""

    def __init__(self, port: int) -> None:
        self.port = port

    def get(self, path: str) -> tuple[int | None, str]:
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name: str, **labels: str) -> float:
        lines = "".join(line for line in self.get("/metrics")[1].splitlines(True) if line.startswith(name))
        samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Worker(Served, ABC):
    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    def last_words(self) -> str: ...

    @abstractmethod
    def stop(self) -> int | None: ...

    def ready(self) -> Self:
        def answered() -> bool:
            assert self.alive(), self.last_words()
            return self.get("/readyz")[0] == 200

        until(answered, 120, "the worker to be ready")
        return self


class WorkerThread(Worker):
    """In this process, and so open to patching. Its metrics are shared with the others of its kind."""

    def __init__(self, values: Values) -> None:
        super().__init__(values["http"]["port"])
        settings = Settings(**values)
        self.health = Health(settings.worker.stall_seconds)
        self._thread = self.health.spawn("worker", lambda: serve(settings, self.health))

    def alive(self) -> bool:
        return self._thread.is_alive()

    def last_words(self) -> str:
        return str(self.health.failure)

    def stop(self) -> None:
        self.health.stopping.set()
        self._thread.join(30)
        assert not self.alive()


class WorkerProcess(Worker):
    def __init__(
        self,
        values: Values,
        folder: Path,
        arguments: Sequence[object],
        fresh: bool,
        patch: Patch | None = None,
        cwd: Path | None = None,
    ) -> None:
        """`arguments` begin with the command, such as `run`."""
        super().__init__(values["http"]["port"])
        self.config, self._log = folder / f"{self.port}.toml", folder / f"{self.port}.log"
        self.configure(values)
        streams = [Path(os.devnull), self._log, self._log]
        self.process = start([*arguments, "--config", self.config], streams, fresh, cwd=cwd, patch=patch)

    def configure(self, values: Values) -> None:
        self.values = values
        write_config(self.config, values)

    def alive(self) -> bool:
        return self.process.poll() is None

    def last_words(self) -> str:
        return self._log.read_text()

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()


class Site:
    """One deployment: its topics, its settings and its workers."""

    def __init__(self, broker: Broker, models: Mapping[str, object], folder: Path) -> None:
        self.broker, self.folder = broker, folder
        self.workers: list[Worker] = []
        self.group = uuid.uuid4().hex[:8]
        self.posts, self.verdicts, self.dead_letters, self.feedback, self.state = (
            f"{self.group}.{name}" for name in ("posts", "verdicts", "dead-letters", "feedback", "state")
        )
        self.waves, self.reasons = f"{self.group}.waves", f"{self.group}.reasons"
        self.models = {name: str(source) for name, source in models.items()}

    def values(
        self, kafka: Values | None = None, options: Values | None = None, route: Values | None = None, **sections: Any
    ) -> Values:
        own = {"dead_letters": self.dead_letters, "feedback": self.feedback, "state": self.state}
        options = self.broker.options | {"heartbeat_interval_ms": 300} | (options or {})
        return (
            {
                "kafka": {"bootstrap": self.broker.bootstrap, "group": self.group, "options": options}
                | own
                | (kafka or {}),
                "http": {"port": free_port()},
                "models": self.models,
                "routes": [{"input": self.posts, "output": self.verdicts} | (route or {})],
            }
            | sections
            | {"context": {"waves": self.waves} | sections.get("context", {})}
            | {"console": {"reasons": self.reasons} | sections.get("console", {})}
        )

    def config(self, **changes: Any) -> Path:
        """A file of its settings, for the commands."""
        return write_config(self.folder / "site.toml", self.values(**changes))

    def thread(self, **changes: Any) -> WorkerThread:
        self.workers.append(worker := WorkerThread(self.values(**changes)))
        return worker

    def process(
        self,
        arguments: Sequence[str] = (),
        fresh: bool = False,
        patch: Patch | None = None,
        cwd: Path | None = None,
        **changes: Any,
    ) -> WorkerProcess:
        values = self.values(**changes)
        if cwd:  # a checkout of a release, which may know no context and no console
            values = {key: value for key, value in values.items() if key not in ("context", "console")}
        worker = WorkerProcess(values, self.folder, ["run", *arguments], fresh, patch, cwd)
        self.workers.append(worker)
        return worker

    def caught_up(self) -> None:
        until(lambda: self.broker.lag(self.group, self.posts) == 0, 120, "the lag to reach 0")

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()
