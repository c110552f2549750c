"""JSON Lines, a JSON array, or indented objects one after another. The content tells which, not the file's name.

ijson is no substitute for `_Scanner`: it stops at `NaN`, garbles text after half an emoji, and names no line.
"""

import json
import logging
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from textsift.data.layout import Layout
from textsift.data.readers.text import LONGEST_LINE, TextFile
from textsift.data.rows import BadRow, Record, loose_fields_at
from textsift.errors import UsageError
from textsift.messages.json_text import from_json, parse_float, type_name

log = logging.getLogger(__name__)

_DECODER = json.JSONDecoder(strict=False, parse_float=parse_float)
_SPACE = re.compile(r"[\s\ufeff]*")
_ARRAY = re.compile(r"\s*\[\s*([{\]]|$)")
_ROW_KEYS = ("data", "rows", "items", "records", "results", "examples")
_LEAST_READ = 65_536  # characters
_LARGEST_VALUE = 2**28  # characters, for the one object that wraps all of a file's rows


def read_json(file: TextFile, layout: Layout, labelled: bool) -> Iterator[Record | BadRow]:
    indented = file.head.lstrip().partition("\n")[0].rstrip().endswith(("{", "["))
    records = _documents(file) if indented or _ARRAY.match(file.head) else _json_lines(file)
    first = list(islice(records, 2))
    if len(first) == 1 and isinstance(first[0], Record):
        return _unwrapped(first[0], file.name, layout)
    return chain(first, records)


def _record(place: str, value: Any) -> Record | BadRow:
    return Record(place, value) if isinstance(value, dict) else BadRow(place, f"{type_name(value)}, not a JSON object")


def _json_lines(file: TextFile) -> Iterator[Record | BadRow]:
    may_wrap_rows = "[" in file.head or file.head.count("{") > 1
    for number, line in enumerate(file.lines(_LARGEST_VALUE if may_wrap_rows else 0), 1):
        if line := line.removeprefix("\ufeff").strip():
            try:
                yield _record(file.place(number), from_json(line))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                yield BadRow(file.place(number), f"not JSON ({cause}); each line holds one whole object")


def _documents(file: TextFile) -> Iterator[Record | BadRow]:
    """Objects, and the items of arrays. A fault of syntax ends them, as nothing tells where the next starts."""
    scanner = _Scanner(file)
    count = 0
    while start := scanner.peek():
        if start != "[":
            yield _record(file.place(scanner.line), scanner.value())
            continue
        scanner.skip("[")
        while scanner.peek() != "]":
            count += 1
            yield _record(f"{file.place(scanner.line)}, item {count}", scanner.value())
            if scanner.peek() != "]":
                scanner.skip(",")
        scanner.skip("]")


class _Scanner:
    """Decodes one JSON value at a time, and holds little more of the file than that value."""

    def __init__(self, file: TextFile) -> None:
        self._file, self._pieces = file, file.pieces()
        self._text, self._at, self.line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the file's end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._advance(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def skip(self, character: str) -> None:
        if (found := self.peek()) != character:
            raise self._fault(f"{found!r} in place of {character!r}" if found else "the file ends too soon", self._at)
        self._advance(self._at + 1)

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # Only a fault in an open string, or in the last few characters, can be cured by reading on.
                in_string, rest = error.msg.startswith("Unterminated"), len(self._text) - error.pos
                if in_string and rest > LONGEST_LINE:
                    raise self._file.too_long(self._line_at(error.pos), "a string", LONGEST_LINE) from None
                if (cut := in_string or rest < 16) and len(self._text) - self._at > _LARGEST_VALUE:
                    raise self._file.too_long(self.line, "the JSON value", _LARGEST_VALUE) from None
                if not (cut and self._read_more()):
                    raise self._fault(error.msg, error.pos) from error
            except (ValueError, RecursionError) as error:
                raise self._fault(str(error), self._at) from error
            else:
                self._advance(end)
                return value

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """At least doubles what is held, so that a long value is decoded only a few times."""
        more, wanted = [], max(len(self._text) - self._at, _LEAST_READ)
        while wanted > 0 and (piece := next(self._pieces, "")):
            more.append(piece)
            wanted -= len(piece)
        if more:
            self._text, self._at = self._text[self._at :] + "".join(more), 0
        return bool(more)

    def _line_at(self, position: int) -> int:
        return self.line + self._text.count("\n", self._at, position)

    def _fault(self, cause: str, position: int) -> UsageError:
        return UsageError(f"{self._file.place(self._line_at(position))}: not JSON ({cause})")


def _unwrapped(only: Record, name: str, layout: Layout) -> Iterator[Record | BadRow]:
    """A file's only object is its only row, unless it has no text itself and holds a table."""
    if _has_text(only.fields, layout) or not (rows := _wrapped_rows(only.fields, name, layout) or _frame(only.fields)):
        yield only
        return
    for count, row in enumerate(rows, 1):
        yield _record(f"{name}, item {count}", row)


def _has_text(value: Any, layout: Layout) -> bool:
    return isinstance(value, dict) and any(
        isinstance(text, str) for path in layout.text_columns for _, text in loose_fields_at(value, path)
    )


def _wrapped_rows(fields: dict[str, Any], name: str, layout: Layout) -> list[Any]:
    """The one list of objects that have text or, failing that, the one under a name that is usual for rows."""
    lists = {key: value for key, value in fields.items() if isinstance(value, list)}
    keys = [key for key, items in lists.items() if any(_has_text(item, layout) for item in items)]
    if not keys and not any(isinstance(value, str) for value in fields.values()):  # or it may be one event
        keys = [key for key in _ROW_KEYS if lists.get(key) and isinstance(lists[key][0], dict)]
    if len(keys) != 1:
        return []
    log.info("%s: the rows are the items of %r", name, keys[0])
    return lists[keys[0]]


def _frame(fields: dict[str, Any]) -> list[Any]:
    """The rows of a data frame, as pandas writes it with `orient` split, index or columns, or as lists by column."""
    values, columns, data = list(fields.values()), fields.get("columns"), fields.get("data")
    if isinstance(columns, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, columns), row, strict=False)) for row in data]
    if all(isinstance(value, dict) for value in values):
        if all(map(str.isdecimal, fields)):
            return values
        if all(value.keys() == values[0].keys() for value in values) and all(map(str.isdecimal, values[0])):
            return [{column: cells[index] for column, cells in fields.items()} for index in values[0]]
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(fields, cells, strict=True)) for cells in zip(*values, strict=True)]
    return []
