"""What reaches a person's terminal: logs, and other people's text."""

import io
import json
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import NoReturn

from textsift.errors import TextsiftError

# Controls, line separators, what changes the direction of writing, and half a surrogate pair.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"review": "yellow", "block": "bold red"}


def printable(text: str) -> str:
    """On one line, and with nothing that could steer the terminal."""
    return _UNPRINTABLE.sub(lambda match: " " if match[0].isspace() else ascii(match[0])[1:-1], text)


def print_json(line: bytes) -> None:
    """Prints one line of JSON with the same value, and with an escape for whatever could steer the terminal."""
    escaped = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line.decode())
    sys.stdout.buffer.write(f"{escaped}\n".encode())


def percent(share: float) -> str:
    """With more decimals for a smaller share.

    >>> percent(0.25), percent(0.0104), percent(0)
    ('25.0%', '1.04%', '0%')
    """
    return f"{share:.{0 if share in (0, 1) else 1 if abs(share) >= 0.1 else 2}%}"


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("textsift").setLevel(logging.INFO)
    # kafka-python logs every retry, and below that level whole records. We report what comes of it.
    logging.getLogger("kafka").setLevel(logging.WARNING)
    logging.getLogger("kafka").propagate = False


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        about = {"time": time, "level": record.levelname.lower(), "logger": record.name, "process": record.process}
        return json.dumps(about | {"message": record.getMessage()})


def format_logs(format: str) -> None:
    if format == "json":
        logging.captureWarnings(True)
        logging.root.handlers[0].setFormatter(_JsonFormatter())


def conclude(work: Callable[[], object]) -> NoReturn:
    """Does a process's work, and ends it with the right exit code. A failure that a user can act on is one line."""
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that cannot show a character is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")
    code = 0
    try:
        work()
    except SystemExit as stop:
        code = int(stop.code or 0)
    except (TextsiftError, OSError) as error:
        if isinstance(logging.root.handlers[0].formatter, _JsonFormatter):
            logging.getLogger("textsift").error("%s", error)
        else:
            print(f"textsift: {printable(str(error))}", file=sys.stderr)
        code = getattr(error, "exit_code", 1)
    if threading.active_count() > 1:
        # A thread may be inside torch, which aborts the process if Python shuts down under it.
        logging.shutdown()
        sys.stdout.flush()
        os._exit(code)
    sys.exit(code)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], stderr: bool = False) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else printable(str(cell)) for cell in row)
        table.add_row(*(Text(cell, style=_STYLES.get(cell, "")) for cell in cells))
    console = Console(stderr=stderr)
    console.width = console.width if console.is_terminal else 132
    console.print(table)


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
