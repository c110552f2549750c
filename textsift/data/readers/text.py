"""A text file whose start can be looked at before it is read, even when it is a pipe."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from textsift.errors import UsageError

LONGEST_LINE = 2**24  # characters

_PIECE = 65_536  # characters
_UNDECODED = re.compile("[\udc80-\udcff]")


def name_of(path: Path | None) -> str:
    return str(path or "standard input")


@contextmanager
def opened(path: Path | None) -> Iterator[IO[bytes]]:
    """The bytes of a file or of standard input, unpacked if the name ends in `.gz`."""
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
            if name_of(path).lower().endswith(".gz"):
                file = stack.enter_context(gzip.open(file))
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read {name_of(path)}: {getattr(error, 'strerror', None) or error}") from error


class TextFile:
    """Gives its content once, as `lines` or as `pieces`. All line ends become plain ones, inside quoted cells too.

    file = TextFile(Path("posts.csv"), "utf-8")
    if file.head.startswith("text,"):
        header, *rows = file.lines()
    """

    def __init__(self, path: Path | None, encoding: str) -> None:
        self.path, self.name, self._encoding = path, name_of(path), encoding
        self._rest = self._read()
        start = io.StringIO()
        while start.tell() < _PIECE and (piece := next(self._rest, "")):
            start.write(piece)
        self.head = start.getvalue().removeprefix("\ufeff")

    def pieces(self) -> Iterator[str]:
        """The lines, with long ones in several pieces."""
        return chain(io.StringIO(self.head), self._rest)

    def lines(self, longest_first: int = 0) -> Iterator[str]:
        """Refuses a line as soon as it is past `LONGEST_LINE`. The first line may have a limit of its own."""
        held: list[str] = []
        line, size, most = 1, 0, longest_first or LONGEST_LINE
        for piece in self.pieces():
            held.append(piece)
            if (size := size + len(piece)) - piece.endswith("\n") > most:
                raise self.too_long(line, "the line", most)
            if piece.endswith("\n"):
                yield "".join(held)
                held.clear()
                line, size, most = line + 1, 0, LONGEST_LINE
        if held:
            yield "".join(held)

    def preview(self) -> Iterator[str]:
        """The lines, without using them up: all of a file's, and the first of a pipe's."""
        if self.path and self.path.is_file():
            return TextFile(self.path, self._encoding).lines()
        lines = io.StringIO(self.head).readlines()
        return iter(lines if len(self.head) < _PIECE - 1 else lines[:-1])

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def too_long(self, line: int, what: str, most: int) -> UsageError:
        return UsageError(
            f"{self.place(line)}: {what} has over {most:,} characters; write one row on each line, or take that one out"
        )

    def _read(self) -> Iterator[str]:
        with opened(self.path) as file:
            try:
                # Bytes that do not decode are let through, so that the message can name their very line.
                text = io.TextIOWrapper(file, self._encoding, errors="surrogateescape")
            except LookupError as error:
                raise UsageError(f"cannot read {self.name}: --encoding {self._encoding} is not known") from error
            line = 1
            try:
                while piece := text.readline(_PIECE):
                    if _UNDECODED.search(piece) or (line == 1 and piece.count("\0") * 3 > len(piece)):
                        raise UnicodeError
                    yield piece
                    line += piece.endswith("\n")
            except UnicodeError as error:
                raise UsageError(
                    f"{self.place(line)}: not {self._encoding} text; name its encoding: --encoding utf-16 for Excel's "
                    "Unicode Text, --encoding cp1252 for a Western file, --encoding gbk for a Chinese one"
                ) from error
            finally:
                if not text.closed:
                    text.detach()  # or it would close standard input
