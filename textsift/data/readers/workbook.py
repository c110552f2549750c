"""Excel workbooks. A sheet reads as the CSV file that Excel would save from it.

python-calamine is no substitute for openpyxl: it reads the post `=WIN 5` as an empty cell, and holds a whole sheet.
"""

import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from textsift.data.layout import Layout, key_of
from textsift.data.readers.binary import library, seekable
from textsift.data.readers.headings import TITLE_ROWS, headings_of, is_header, no_header, numbered, repeats
from textsift.data.readers.text import name_of
from textsift.data.rows import Record
from textsift.errors import UsageError

log = logging.getLogger(__name__)

_SAMPLE = 200  # rows
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")  # how a workbook stores a control character

Rows = Iterator[tuple[int, list[str]]]


def read_workbook(path: Path | None, layout: Layout, labelled: bool) -> Iterator[Record]:
    openpyxl, name = library("openpyxl", "xlsx", path), name_of(path)
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not read
    with seekable(path) as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True)
            computed = cache(lambda: openpyxl.load_workbook(file, read_only=True, data_only=True))
            samples = {
                sheet.title: list(islice(_rows(sheet, computed), _SAMPLE)) for sheet in _sheets(book, name, layout)
            }
            if samples := {title: rows for title, rows in samples.items() if rows}:
                title, top, headings = _table(samples, name, layout, labelled)
                yield from _records(_rows(book[title], computed), top, headings, f"{name}, sheet {title!r}")
        except (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError) as error:
            raise UsageError(
                f"cannot read {name} as a workbook ({error}); save it as .xlsx with no password"
            ) from error


def _sheets(book: Any, name: str, layout: Layout) -> list[Any]:
    if layout.sheet is None:
        return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if named := [sheet for sheet in book.worksheets if key_of(sheet.title) == key_of(layout.sheet)]:
        return named[:1]
    raise UsageError(f"{name} has no sheet {layout.sheet!r}; --sheet takes {', '.join(map(repr, book.sheetnames))}")


def _table(
    samples: dict[str, list[tuple[int, list[str]]]], name: str, layout: Layout, labelled: bool
) -> tuple[str, int, list[str]]:
    """The one sheet that has the columns, the number of its header row, and its headings."""
    tables = []
    for title, rows in samples.items():
        if not layout.header:
            tables.append((title, 0, numbered(max(len(cells) for _, cells in rows))))
        elif header := next((row for row in rows[:TITLE_ROWS] if is_header(row[1], layout, labelled)), None):
            tables.append((title, header[0], headings_of(header[1], layout, f"{name}, row {header[0]}")))
    if len(tables) > 1:
        titles = ", ".join(repr(title) for title, _, _ in tables)
        raise UsageError(f"{name}: the sheets {titles} all hold rows; choose one, as in --sheet {tables[0][0]!r}")
    if not tables:
        title = max(samples, key=lambda title: len(samples[title]))
        width = max(len(cells) for _, cells in samples[title])
        filled = [cells + [""] * (width - len(cells)) for _, cells in samples[title] if len(cells) > 1 or width == 1]
        raise no_header(f"{name}, sheet {title!r}", filled, layout, labelled)
    return tables[0]


def _records(rows: Rows, top: int, headings: list[str], name: str) -> Iterator[Record]:
    warned = False
    for number, cells in rows:
        place, cells = f"{name}, row {number}", cells + [""] * (len(headings) - len(cells))
        if number <= top or (top and repeats(cells, headings)):
            continue
        if len(cells) > len(headings) and not warned:
            log.warning("%s: cells to the right of the table are left out", place)
            warned = True
        yield Record(place, {heading: cell for heading, cell in zip(headings, cells, strict=False) if heading})


def _rows(sheet: Any, computed: Callable[[], Any]) -> Rows:
    """The rows that are not empty, up to their last cell that is not.

    A formula gives its stored result. A post that starts with `=` is often saved as a formula, and then has no result
    or an error, so that its own text is taken.
    """
    results = cache(lambda: _cells(computed()[sheet.title]))  # a second pass, only for sheets that have formulas
    for number, cells in _cells(sheet):
        values = [cell.value for cell in cells]
        if any(cell.data_type == "f" for cell in cells):
            stored = next(row for at, row in results() if at == number)
            values = [_result(cell, result) for cell, result in zip(cells, stored, strict=True)]
        texts = [_text(value) for value in values]
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            yield number, texts


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs state too small a size, which would hide rows
    return enumerate(sheet.iter_rows(), 1)


def _result(cell: Any, result: Any) -> Any:
    uncomputed = (result.value is None and result.data_type == "n") or result.value == "#NAME?"
    return cell.value if uncomputed and isinstance(cell.value, str) else result.value


def _text(value: Any) -> str:
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
