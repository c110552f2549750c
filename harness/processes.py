"""Runs the `textsift` command in a process of its own: a fresh interpreter, or a fork of one that has imported it.

A fork starts in a few milliseconds, where importing torch takes seconds. Measure time and memory on fresh ones.
"""

import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from harness.forks import Fork

Patch = Callable[[], None]  # a module's own function, which changes the product in the fork before it starts


def _main(arguments: list[str], patch: str | None) -> None:
    from textsift.cli.main import main

    sys.argv = ["textsift", *arguments]
    if patch:
        pkgutil.resolve_name(patch)()
    main()


def _name_of(patch: Patch) -> str:
    """By which a fork finds it, even if its module is `__main__` here."""
    spec = sys.modules[patch.__module__].__spec__
    assert spec, "run it with python -m"
    return f"{spec.name}:{patch.__qualname__}"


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
            descriptors = [stream.fileno() for stream in (stdin, stdout, stderr)]
            return Fork(_main, [words, patch and _name_of(patch)], descriptors, env, cwd)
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
