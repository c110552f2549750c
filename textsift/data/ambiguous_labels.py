"""What no single cell shows: that a file's labels are vectors, are joined by an unusual sign, or stand for none."""

import logging
import re
import shlex
from collections.abc import Collection, Mapping, Sequence

from textsift.data.label_cells import Cell, label_key, whole
from textsift.errors import UsageError

log = logging.getLogger(__name__)

NUMBER = re.compile(r"-?\d+(\.\d*)?(e[+-]?\d+)?")

_FLAG = re.compile(r"-?1|0(\.\d+)?|true|false|nan")
_SCORE = re.compile(r"0\.\d*[1-9]\d*")
_PUNCTUATION = re.compile(r"[\s_.。'\"]|(?<=\w)-(?=\w)")
_NEVER_LABELS = {"nan", "<na>", "#n/a", "null", "\\n"}
_NOT_NUMBERS = {"na", "n/a", "none", "-", "?"}  # real labels in some files, but not among numbers


def gaps_among(cells: Sequence[Cell], known: Collection[str]) -> set[str]:
    """The keys of the words with which a tool filled in for a missing label."""
    others = {label_key(label) for cell in cells for label in cell.labels} - _NEVER_LABELS - _NOT_NUMBERS
    numbers = others and all(NUMBER.fullmatch(key) or key in ("true", "false") for key in others)
    return (_NEVER_LABELS | (_NOT_NUMBERS if numbers else set())) - set(map(label_key, known))


def are_vectors(cells: Sequence[Cell]) -> bool:
    """Whether the lists hold a 0 or a 1 for each label, and not the numbers of the labels that apply."""
    lists = [list(map(label_key, cell.labels)) for cell in cells if cell.labels]
    flags = [keys for keys in lists if len(keys) > 1 and all(map(_FLAG.fullmatch, keys))]
    return len(flags) * 2 > len(lists) and (len(flags) == len(lists) or any(len(set(f)) < len(f) for f in flags))


def refuse_joined_labels(places: Sequence[str], cells: Sequence[Cell], many: bool, known: Collection[str]) -> None:
    """Refuses `a#b` where `a` and `b` look like labels of their own. Otherwise it is one label, as `C#` is."""
    alone = {label_key(label) for cell in cells for label in cell.labels} | set(map(label_key, known))
    doubtful: dict[str, str] = {}
    for place, cell in zip(places, cells, strict=True):
        for label in () if cell.listed else cell.labels:
            doubtful.setdefault(label, place)
    for sign in "#/+& " if many else "#,;|":
        pieces = {label: list(map(label_key, whole(label).split(sign))) for label in doubtful if label not in known}
        joined = {label: keys for label, keys in pieces.items() if len(keys) > 1 and all(keys)}
        later = {key for keys in joined.values() for key in keys[1:]}
        for label, keys in joined.items():
            like_doccano = many and sign == "#" and (alone.intersection(keys) or keys[0] in later)
            if like_doccano or alone.issuperset(keys):
                raise UsageError(f"{doubtful[label]}: {_how_to_read(label, sign, many)}")
        if joined and many and sign == "#":
            label = next(iter(joined))
            log.warning("%s: %r is taken as one label; --label-separator '#' would part it", doubtful[label], label)


def warn_of_odd_labels(places: Mapping[str, str], known: Collection[str]) -> None:
    """Each of these may be meant, but is more often a slip. `places` has the first place of each label."""
    new = {label: place for label, place in places.items() if label not in known}
    if "NA" in new:
        log.warning("%s: 'NA' is taken as a label; if it stands for a missing one, empty such cells", new["NA"])
    scores = [label for label in new if _SCORE.fullmatch(label)]
    if len(scores) > 1 and all(map(NUMBER.fullmatch, places)):
        log.warning("%s: %s looks like a score, but each value is taken as a class", new[scores[0]], scores[0])
    first = {_bare(label): label for label in reversed([*known, *new])}
    for label, place in new.items():
        if (other := first[_bare(label)]) != label and any(map(str.isalpha, label)):
            log.warning("%s: %r and %r are taken as two labels; spell them alike if they are one", place, label, other)


def _bare(label: str) -> str:
    return _PUNCTUATION.sub("", label_key(label))


def _how_to_read(label: str, sign: str, many: bool) -> str:
    part = f"--label-separator {shlex.quote(sign)}"
    keep = f"--label-separator {shlex.quote(',' if many else '^')} keeps it whole"
    if many:
        return f"{label!r} looks like several labels; {part} parts them, and {keep}"
    return f"{label!r} looks like several labels, which only `train labels` takes, with {part}; {keep}"
