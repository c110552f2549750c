"""A server that imports what is heavy once, and then runs each job in a fork of itself.

Unlike the one in `multiprocessing`, it serves any process that inherits its address, which is in a private folder.
Run as a script, this file stands in for `python -c CODE`, so that pytest-xdist's workers can be forks too.
"""

import atexit
import gc
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

_ADDRESS = "HARNESS_FORKS"  # the environment's variable that has it
_LAUNCH = "import sys; sys.path[:] = {!r}; from harness.forks import serve; serve({}, {!r})"


def start_server(preload: str = "harness.preload") -> None:
    """Unless this process or its parent has done so. It does not wait for the server, which ends with this process."""
    if _ADDRESS in os.environ:
        return
    folder = tempfile.TemporaryDirectory(prefix="textsift-forks-")
    os.environ[_ADDRESS] = address = os.path.join(folder.name, "socket")
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        launch = _LAUNCH.format(list(map(os.path.abspath, sys.path)), listener.fileno(), preload)
        server = subprocess.Popen([sys.executable, "-c", launch], stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
    atexit.register(folder.cleanup)
    atexit.register(server.kill)


def serve(descriptor: int, preload: str) -> None:
    """Until its standard input ends."""
    gc.disable()
    import_module(preload)
    gc.freeze()
    gc.set_threshold(50_000)  # collecting as often as Python likes takes a twentieth of the tests' time
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no fork needs waiting for
    listener = socket.socket(fileno=descriptor)
    while 0 not in wait([0, listener]):
        with listener.accept()[0] as caller:
            if not os.fork():
                try:
                    listener.close()
                    _attend(caller)
                finally:
                    os._exit(0)


def _attend(caller: socket.socket) -> None:
    """Only a parent learns how a process ended, so each job has one that tells the caller."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(caller, 1, 3)[1]
    connection = Connection(caller.detach())
    process = multiprocessing.get_context("fork").Process(target=_run, args=(streams, *connection.recv()))
    process.start()
    for stream in streams:
        os.close(stream)
    connection.send(process.pid)
    process.join()
    connection.send(process.exitcode)


def _run(streams: Sequence[int], env: Mapping[str, str], cwd: Path, job: bytes) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0, encoding="utf-8", closefd=False)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    function, arguments = pickle.loads(job)  # only now, since it may import modules
    function(*arguments)


class Fork:
    """Calls a function in a fork, and has as much of `subprocess.Popen` as the harness uses."""

    def __init__(
        self,
        function: Callable[..., object],
        arguments: Sequence[Any],
        streams: Sequence[int] = (0, 1, 2),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        """`streams` are the descriptors of its standard input, output and error."""
        start_server()
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(os.environ[_ADDRESS])
            socket.send_fds(server, [b"\0"], streams)
            self._connection = Connection(server.detach())
        self._connection.send((dict(env or os.environ), cwd or Path.cwd(), pickle.dumps((function, arguments))))
        self.pid: int = self._connection.recv()
        self._code: int | None = None

    def poll(self, timeout: float | None = 0) -> int | None:
        if self._code is None and self._connection.poll(timeout):
            self._code = self._connection.recv()
            self._connection.close()
        return self._code

    def wait(self, timeout: float | None = None) -> int:
        if (code := self.poll(timeout)) is None:
            raise subprocess.TimeoutExpired("a fork", timeout or 0)
        return code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(Fork(exec, [sys.argv[-1], {}]).wait())
