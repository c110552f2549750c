"""From a file's rows to examples: their labels, in one spelling each."""

import logging
import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from textsift.data.advice import options_for
from textsift.data.ambiguous_labels import NUMBER, are_vectors, gaps_among, refuse_joined_labels, warn_of_odd_labels
from textsift.data.examples import Example
from textsift.data.files import read_rows
from textsift.data.label_cells import Cell, cell_of_flags, label_key, read_cell, says_no, whole
from textsift.data.layout import Layout, key_of
from textsift.data.rows import Row, as_spelt, loose_fields_at
from textsift.errors import UsageError

log = logging.getLogger(__name__)

_SAMPLE = 200  # rows from which options are suggested

Labelled = list[tuple[Row, Cell]]


def read_examples(paths: Sequence[Path], layout: Layout, many: bool, known: Sequence[str] = ()) -> list[Example]:
    """`many` allows any number of labels a row. Labels take the spelling of `known`, or else their commonest."""
    labelled = []
    for path in paths:
        if not (rows := read_rows(path, layout, labelled=True)):
            raise UsageError(f"{path} has no rows")
        if not any(row.text.strip() for row in rows):
            raise UsageError(f"{path}: every text is empty; --text-column names the column that holds them")
        labelled += _labelled(rows, layout, many, known)
    return [example for _, example in _spelt(labelled, known)]


def examples_of(
    rows: Sequence[Row], layout: Layout, many: bool, known: Sequence[str] = ()
) -> list[tuple[Row, Example]]:
    """As `read_examples`, for rows of one file that are already read. Each example comes with its row."""
    return _spelt(_labelled(rows, layout, many, known), known)


def labels_of(row: Row, layout: Layout, many: bool) -> list[str]:
    """One row's labels. `examples_of` sees more, since some forms show only when rows are compared."""
    ((_, example),) = examples_of([row], replace(layout, skip_unlabelled=False), many)
    return list(example.labels)


def has_labels(rows: Sequence[Row], layout: Layout) -> bool:
    """Whether the options name labels, or any row has a `label` or `labels` that is not empty."""
    if layout.label_column or layout.label_columns:
        return True
    return any(
        value != "" for row in rows for path in layout.label_fields for _, value in loose_fields_at(row.record, path)
    )


@contextmanager
def _at(row: Row) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{row.place}: {error}") from error


def _labelled(rows: Sequence[Row], layout: Layout, many: bool, known: Sequence[str]) -> Labelled:
    if not rows:
        return []
    _check_columns(rows, layout)
    known = [*known, *layout.label_names]
    cells = _from_columns(rows, layout) if layout.label_columns else [_from_column(row, layout, many) for row in rows]
    labelled = _without_unlabelled(rows, cells, layout, many, known)
    if not layout.label_columns:
        labelled = _named(labelled, layout.label_names)
        if not layout.label_separator:
            refuse_joined_labels([row.place for row, _ in labelled], [cell for _, cell in labelled], many, known)
    if many:
        return [(row, _with_unknown(row, cell, layout)) for row, cell in labelled]
    for row, cell in labelled:
        if (count := len(set(map(label_key, cell.labels)))) != 1:
            cause = f"{count} labels, but only `train labels` takes several" if count else "no label is marked with a 1"
            raise UsageError(f"{row.place}: {cause}")
    return [(row, Cell(cell.labels)) for row, cell in labelled]


def _check_columns(rows: Sequence[Row], layout: Layout) -> None:
    def present(path: str) -> bool:
        return any(loose_fields_at(row.record, path) or key_of(path) in row.fields for row in rows)

    if layout.label_columns:
        absent = [path for path in layout.label_columns if not present(path)]
    else:
        absent = [] if any(map(present, layout.label_fields)) else [layout.label_fields[0]]
    if absent:
        advice = options_for([row.record for row in rows[:_SAMPLE]], layout, labelled=True)
        raise UsageError(f"{rows[0].place}: no {absent[0]!r}, in this row or any other; try {advice}")


def _from_column(row: Row, layout: Layout, many: bool) -> Cell | None:
    """None if the row has no such field."""
    for path in layout.label_fields[:: -1 if many else 1]:
        if found := loose_fields_at(row.record, path):
            with _at(row):
                several = many or key_of(path) == "labels"
                cells = [read_cell(value, several, layout.label_separator) for _, value in found]
            labels = tuple(label for cell in cells for label in cell.labels)
            unknown = tuple(label for cell in cells for label in cell.unknown)
            return Cell(labels, all(cell.listed for cell in cells), unknown)
    return None


def _from_columns(rows: Sequence[Row], layout: Layout) -> list[Cell | None]:
    """A label has its column's name, or the last step of a path. In a file with no 0 at all, an empty cell is one."""

    def flags_of(row: Row) -> dict[str, Any]:
        return {
            label: next((value for _, value in loose_fields_at(row.record, path)), None)
            for label, path in paths.items()
        }

    paths = {
        path if any(as_spelt(row.record, path) in row.record for row in rows) else path.rpartition(".")[2]: path
        for path in layout.label_columns
    }
    if len(paths) < len(layout.label_columns):
        paths = {path: path for path in layout.label_columns}
    flags = list(map(flags_of, rows))
    blank_is_no = not any(says_no(flag) for some in flags for flag in some.values())
    cells: list[Cell | None] = []
    for row, some in zip(rows, flags, strict=True):
        with _at(row):
            cell = cell_of_flags(some, blank_is_no)
        cells.append(cell if len(cell.unknown) < len(paths) else None)
    if partly := [row for row, cell in zip(rows, cells, strict=True) if cell and cell.unknown]:
        log.info("%s: a label with neither 1 nor 0 counts as not judged (%d such rows)", partly[0].place, len(partly))
    return cells


def _without_unlabelled(
    rows: Sequence[Row], cells: Sequence[Cell | None], layout: Layout, many: bool, known: Sequence[str]
) -> Labelled:
    """Refuses a row that nobody labelled, or leaves it out if the layout says so."""
    gaps = gaps_among([cell for cell in cells if cell], [*known, *layout.label_columns])

    def fault(row: Row, cell: Cell | None) -> str:
        if (answer := _declined(row)) and "answer" not in map(key_of, layout.label_fields):
            return f"Prodigy's answer is {answer!r}, so the label is not confirmed"
        if cell is None:
            return "no label is marked with a 1 or a 0" if layout.label_columns else f"no {layout.label_fields[0]!r}"
        if len(cell.labels) == 1 and label_key(cell.labels[0]) in gaps:
            return f"{cell.labels[0]!r} stands for a missing label"
        none_applies = many and (cell.listed or not layout.skip_unlabelled)
        return "" if cell.labels or none_applies else "the label is empty"

    faults = [(row, cause) for row, cell in zip(rows, cells, strict=True) if (cause := fault(row, cell))]
    if faults:
        (row, cause), count = faults[0], f"{len(faults):,} of {len(rows):,}"
        if len(faults) == len(rows):
            raise UsageError(f"{row.place}: {cause}" + (", and no other row has a label" if len(rows) > 1 else ""))
        if not layout.skip_unlabelled:
            mend = "write [] if no label applies" if many and not layout.label_columns else "give the row a label"
            raise UsageError(f"{row.place}: {cause}; {mend}, or leave such rows ({count}) out with --skip-unlabelled")
        log.warning("left out %s rows, which have no label; the first is %s", count, row.place)
    return [(row, cell) for row, cell in zip(rows, cells, strict=True) if cell and not fault(row, cell)]


def _declined(row: Row) -> str | None:
    """Prodigy exports a suggested label even where the person rejected it or passed over the row."""
    answer = row.record.get("answer")
    return answer if answer in ("reject", "ignore") and "_input_hash" in row.record else None


def _named(labelled: Labelled, names: Sequence[str]) -> Labelled:
    """Gives the places of vectors, or class numbers, their names."""
    vectors = are_vectors([cell for _, cell in labelled])
    if not vectors and not names:
        return labelled
    named = []
    for row, cell in labelled:
        with _at(row):
            if vectors and cell.labels:
                named.append((row, _from_vector(cell.labels, names)))
            else:
                named.append((row, replace(cell, labels=tuple(_name_of(label, names) for label in cell.labels))))
    return named


def _from_vector(vector: Sequence[str], names: Sequence[str]) -> Cell:
    if not names:
        example = ",".join(string.ascii_lowercase[: len(vector)] if len(vector) <= 26 else ["a", "b", "..."])
        raise ValueError(
            f"the label is a vector of {len(vector)} places with no names; give them in order, "
            f"as in --label-names {example}"
        )
    if len(vector) != len(names):
        raise ValueError(f"the vector has {len(vector)} places, and --label-names has {len(names)} names")
    return cell_of_flags(dict(zip(names, vector, strict=True)))


def _name_of(label: str, names: Sequence[str]) -> str:
    key = {"false": "0", "true": "1"}.get(label_key(label), label_key(label))
    if not NUMBER.fullmatch(key):
        return label
    if not (key.isdecimal() and len(key) < 10 and int(key) < len(names)):
        raise ValueError(f"class {label[:40]} has no name; --label-names gives those of 0 to {len(names) - 1}")
    return names[int(key)]


def _with_unknown(row: Row, cell: Cell, layout: Layout) -> Cell:
    value = row.fields.get("unknown")
    if not value or value != value or "unknown" in map(key_of, layout.label_columns):
        return cell
    with _at(row):
        unknown = read_cell(value, True, layout.label_separator).labels
        unknown = tuple(_name_of(label, layout.label_names) for label in unknown) if layout.label_names else unknown
    return replace(cell, unknown=cell.unknown + unknown)


def _spelt(labelled: Labelled, known: Sequence[str]) -> list[tuple[Row, Example]]:
    spell = _speller(Counter(label for _, cell in labelled for label in cell.labels), known)
    places: dict[str, str] = {}
    for row, cell in labelled:
        for label in cell.labels:
            places.setdefault(spell(label), row.place)
    warn_of_odd_labels(places, known)
    return [
        (row, Example(row.text, tuple(dict.fromkeys(map(spell, cell.labels))), frozenset(map(spell, cell.unknown))))
        for row, cell in labelled
    ]


def _speller(counts: Counter[str], known: Sequence[str]) -> Callable[[str], str]:
    """`1.0` is spelt `1`, unless it stands among labels such as `1.5`. In a file of yes and no, `True` is `1` too."""
    commonest_last = sorted(counts, key=lambda label: (counts[label], label))
    if not any("." in key and NUMBER.fullmatch(key) for key in map(label_key, counts)):
        commonest_last = list(map(whole, commonest_last))
    spelling, exact = {label_key(label): label for label in [*commonest_last, "spam", "ham", *known]}, set(known)
    if spelling.keys() - {"spam", "ham"} <= {"0", "1", "false", "true"}:
        for number, word in (("0", "false"), ("1", "true")):
            if number in spelling and word in spelling:
                spelling[number] = spelling[word] = spelling[word if spelling[word] in exact else number]
    return lambda label: label if label in exact else spelling.get(label_key(label), label)
