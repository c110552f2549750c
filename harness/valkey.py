"""A Valkey or Redis server of its own, on loopback, which keeps nothing on disk."""

import shutil
import subprocess
from contextlib import suppress
from typing import Any, Self

import valkey

from harness.brokers import free_port, until

PROGRAM = shutil.which("valkey-server") or shutil.which("redis-server")


class Valkey:
    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client: Any = valkey.Valkey.from_url(self.url)

    def start(self) -> Self:
        assert PROGRAM, "neither valkey-server nor redis-server is installed"
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([PROGRAM, *options], stdout=subprocess.DEVNULL)
        until(self._answers, what="Valkey")
        return self

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def _answers(self) -> bool:
        with suppress(valkey.ConnectionError):
            return self.client.ping()
        return False
