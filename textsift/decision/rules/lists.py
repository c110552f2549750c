"""Reads a rule's list file.

A line is one entry. One that has the punctuation of a list or a table is refused, unless it stands in double quotes.
"""

import re
from pathlib import Path

import regex

from textsift.errors import UsageError

HOSTS_FILE = re.compile(r"(?:\d+(?:\.\d+){3}|[0-9a-f]*::[0-9a-f]*(?:%\w+)?)\s")  # the address that begins a line
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
# A comment, but not "#tag"; a Markdown fence; Excel's note of its separator, or its empty row.
_NO_ENTRY = re.compile(r"#+(?:\s.*|[-=*]{2}.*)?|```\w*|sep=.|[,;\s]*")
_NOTE = re.compile(r'\s#\s[^"]*$')
_DOMAIN_NOTE = re.compile(r"(?:^|\s)#.*")  # no domain begins with it
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')
_SEPARATORS = ",;|\t，；、｜"
# A bullet or a number, with any checkbox. Neither "1.5" nor "163.com" has one.
_MARKER = regex.compile(
    r"(?:[\p{Pd}*+>]\s+|[•·●○◦▪■□◆◇►▶‣・→①-⑳]\s*|[(（]?\d{1,6}(?:[.．:)）]\s+|\s+\p{Pd}\s+|[)）、]\s*|[.．](?=\p{Han})))"
    r"(?:\[[ xX]\]\s+)?(?=\S)"
)
# What would make an entry of a line match nothing, with what to say of it.
_FAULTS = [
    (r'^[\[{]\s*(?:$|["{])', "looks like JSON", "write one entry a line"),
    (r"^[\s|:+]*+([-=_*~─━—])(?:[\s|:+]*+\1){2,}[\s|:+]*$", "is a ruled line", "delete it, and any title above it"),
    (r'^"[^"]*$', "has a quote that is not closed", "write each entry on one line"),
    (rf".[{_SEPARATORS}]|^[{_SEPARATORS}]\W*\w|\s/\s", "has several columns", "write one entry a line"),
    (r"""^["'`\p{Pi}„「『].*["'`\p{Pf}“」』]$|^(\*\*|__|~~)\w.*\1$""", "has marks around its entry", "delete them"),
    (r"\w[:：]$", "looks like a title", "delete it"),
]
_TERM_FAULTS = [
    (
        r"^(?:\p{Pd}|\d{1,4}\.|[a-z][.)]\s+|\p{So}\ufe0f?\s+)\p{L}{2}",
        "begins like an item of a list",
        "delete its mark",
    ),
    (r"\\b|^\(\?i\)|\w\.\*", "looks like a regular expression", "make it a rule's `pattern`"),
]


def read_list(path: Path, test: str) -> list[str] | None:
    """The entries for a rule's `test`, such as `terms`. None if the file holds nothing at all."""
    if not (text := _text(path)).replace("\ufeff", "").strip():
        return None
    note = _DOMAIN_NOTE if test == "domains" else _NOTE
    lines = {
        number: entry
        for number, written in enumerate(text.splitlines(), 1)
        if not _NO_ENTRY.fullmatch(line := written.lstrip("\ufeff").strip())
        and (entry := note.sub("", line).rstrip(f"{_SEPARATORS} "))  # a spreadsheet ends a row with its empty cells
    }
    listed = _FAULTS + _TERM_FAULTS * (test == "terms")
    faults = [(regex.compile(pattern), cause, advice) for pattern, cause, advice in listed]
    has_markers = any(map(_MARKER.match, lines.values()))
    if len(lines) > 1 and all(line.startswith(f"{place} ") for place, line in enumerate(lines.values(), 1)):
        raise UsageError(f"{path}: line {min(lines)} and all after it begin with their number; delete the numbers")
    entries = []
    for number, line in lines.items():
        marker = _MARKER.match(line)
        entry = line[marker.end() :] if marker else line
        if has_markers and not marker:
            marked = next(number for number, line in lines.items() if _MARKER.match(line))
            raise UsageError(
                f"{path}: line {number} has no bullet or number, as in {line[:60]!r}, though line {marked} has; "
                f"delete it if it is a title, or put line {marked} in double quotes if that is meant as it stands"
            )
        if quoted := _QUOTED.fullmatch(entry):
            entry = quoted[1].replace('""', '"')
        elif not entry.isalnum() and not (test == "domains" and HOSTS_FILE.match(entry)):
            for pattern, cause, advice in faults:
                if pattern.search(entry):
                    raise UsageError(
                        f"{path}: line {number} {cause}, as in {line[:60]!r}; {advice}, "
                        "or put it in double quotes if it is meant as it stands"
                    )
        entries.append(entry)
    return entries


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 at byte {error.start}; save it as UTF-8") from error
    if control := _CONTROL.search(text):
        number = text.count("\n", 0, control.start()) + 1
        raise UsageError(f"{path} has a control character in line {number}; save it as plain text in UTF-8")
    return text
