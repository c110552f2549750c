"""A PostgreSQL server of its own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Self

import psycopg

from harness.brokers import free_port, until

_DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
INITDB = shutil.which("initdb") or (_DEBIAN and str(_DEBIAN[-1]))
_USER = "nobody" if os.geteuid() == 0 else None  # it will not run as root


class Postgres:
    def __init__(self, durable: bool = False) -> None:
        """Unless it is `durable`, it does not wait for the disk. Its commits still outlive its being killed."""
        assert INITDB, "PostgreSQL is not installed"
        self._folder, self.port, self._durable = Path(tempfile.mkdtemp(prefix="textsift-pg-")), free_port(), durable
        if _USER:
            shutil.chown(self._folder, _USER)
        options = ["--no-sync", "--auth=trust", "--username=textsift", "--encoding=UTF8", "--locale=C"]
        subprocess.run([INITDB, *options, self._folder], user=_USER, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def url(self, name: str = "postgres") -> str:
        return f"postgresql://textsift@127.0.0.1:{self.port}/{name}"

    def new_database(self) -> str:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')}")
        return self.url(name)

    def start(self) -> Self:
        program = Path(str(INITDB)).resolve().with_name("postgres")
        command = [str(program), "-D", str(self._folder), "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self._process: subprocess.Popen[bytes] | None = None

        def answers() -> bool:
            if not self._process or self._process.poll() is not None:  # it gives up while killed children linger
                self._process = subprocess.Popen(
                    command + ["-F"] * (not self._durable), user=_USER, cwd="/", stderr=subprocess.DEVNULL
                )
            with suppress(psycopg.OperationalError), psycopg.connect(self.url(), connect_timeout=5):
                return True
            return False

        until(answers, 120, "PostgreSQL")
        return self

    @property
    def pids(self) -> list[int]:
        assert self._process
        pid = self._process.pid
        found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
        return [pid, *map(int, found.split())]

    def kill(self) -> None:
        """The server and each of its children, none of which gets to finish anything."""
        assert self._process
        for pid in self.pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        assert self._process
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(60)
        shutil.rmtree(self._folder)
