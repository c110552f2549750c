"""Runs the `textsift` command in a process of its own: a fresh interpreter, or a fork of one that has imported it.

A fork starts in a few milliseconds, where importing torch takes seconds. Measure time and memory on fresh ones.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

Patch = Callable[[], None]  # a module's own function, which changes the product in the fork before it starts

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["harness.preload"])


def _main(arguments: list[str], streams: Sequence[Path], env: dict[str, str], cwd: Path, patch: Patch | None) -> None:
    from textsift.cli.main import main

    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    sys.stdin = os.fdopen(0, encoding="utf-8")
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = ["textsift", *arguments]
    if patch:
        patch()
    main()


class Fork:
    """As much of `subprocess.Popen` as the harness uses."""

    def __init__(
        self, arguments: list[str], streams: Sequence[Path], env: dict[str, str], cwd: Path, patch: Patch | None
    ) -> None:
        self._process = _FORKS.Process(target=_main, args=(arguments, streams, env, cwd, patch))
        self._process.start()
        assert self._process.pid
        self.pid = self._process.pid

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self, timeout: float) -> int:
        self._process.join(timeout)
        if (code := self.poll()) is None:
            raise subprocess.TimeoutExpired("textsift", timeout)
        return code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def start(
    arguments: Sequence[object],
    streams: Sequence[Path],
    fresh: bool = False,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    patch: Patch | None = None,
) -> "Fork | subprocess.Popen[bytes]":
    """`streams` are the files for its standard input, output and error."""
    words = list(map(str, arguments))
    with streams[0].open("rb") as stdin, streams[1].open("ab") as stdout, streams[2].open("ab") as stderr:
        if not fresh:
            return Fork(words, streams, dict(env or os.environ), cwd or Path.cwd(), patch)
        command = [sys.executable, "-m", "textsift", *words]
        return subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd=cwd)


def textsift(
    *arguments: object,
    stdin: str = "",
    fresh: bool = False,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(stdin, "utf-8")
        process = start(arguments, streams, fresh, env, cwd)
        try:
            code = process.wait(280)
        finally:
            process.kill()
        return subprocess.CompletedProcess(["textsift"], code, *(path.read_text("utf-8") for path in streams[1:]))
