"""The peak memory of the reader alone, and of `classify`, on a file and on ten times that file, in each format.

python -m benchmarks.file_memory [--rows 3000] [--only reader]

The model is a toy spam filter, so that its own memory hides nothing. Each row has a text of its own and 2 KB of other
fields, as an event from a stream does. Holding the larger file's rows would thus add over 50 MB.
docs/files.md quotes the reader's figures.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import torch

from benchmarks.memory import resident_megabytes
from benchmarks.tables import show
from harness import toys
from harness.processes import start
from textsift.data.readers.binary import library
from textsift.models.bundle import BundleLoader
from textsift.train.training import TrainingConfig, train

Records = list[dict[str, str]]

READ_ALONE = """
import sys
from pathlib import Path
from textsift.data.files import Layout, Row, stream_rows
print(sum(isinstance(row, Row) for row in stream_rows(Path(sys.argv[1]) if sys.argv[1:] else None, Layout())))
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def write_json_lines(path: Path, records: Records) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def write_array(path: Path, records: Records) -> None:
    path.write_text(json.dumps(records))


def write_csv(path: Path, records: Records) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([records[0].keys(), *(record.values() for record in records)])


def write_parquet(path: Path, records: Records) -> None:
    table = library("pyarrow", "parquet", path).Table.from_pylist(records)
    library("pyarrow.parquet", "parquet", path).write_table(table, path)


def write_workbook(path: Path, records: Records) -> None:
    book = library("openpyxl", "xlsx", path).Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(list(records[0]))
    for record in records:
        sheet.append(list(record.values()))
    book.save(path)


FILES: dict[str, tuple[str, Callable[[Path, Records], None]]] = {
    "JSON Lines": ("posts.jsonl", write_json_lines),
    "a JSON array, on one line": ("posts.json", write_array),
    "CSV, on standard input": ("-", write_csv),
    "Parquet, in one row group": ("posts.parquet", write_parquet),
    "Excel": ("posts.xlsx", write_workbook),
}


def made_up(count: int) -> Records:
    draw = random.Random(0)
    return [
        {"id": f"p{i}", "text": f"{example.text} {draw.randbytes(4).hex()}", "rest": draw.randbytes(1000).hex()}
        for i, example in enumerate(toys.examples("spam", count))
    ]


def classify_megabytes(folder: Path, name: str, rows: int) -> float:
    streams = [folder / name, folder / "verdicts", folder / "log"]
    streams[1].write_bytes(b"")
    file: Any = name if name == "-" else folder / name
    process = start(["classify", file, "--model", f"spam={folder / 'spam'}"], streams, fresh=True)
    peak = 0.0
    while process.poll() is None:
        try:
            peak = resident_megabytes(process.pid, peak=True)
        except (AssertionError, OSError):  # it has just ended
            break
        time.sleep(0.05)
    if process.wait(60) or streams[1].read_bytes().count(b"\n") != rows:
        raise SystemExit(f"classify did not give {rows} verdicts: {streams[2].read_text()}")
    return peak


def reader_megabytes(folder: Path, name: str, rows: int) -> float:
    with (folder / name).open("rb") as stdin:
        command = [sys.executable, "-c", READ_ALONE, *([] if name == "-" else [str(folder / name)])]
        count, kilobytes = map(int, subprocess.check_output(command, stdin=stdin).split())
    if count != rows:
        raise SystemExit(f"the reader gave {count} of {rows} rows")
    return kilobytes / 1024


MEASURES = {"reader": reader_megabytes, "classify": classify_megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--only", choices=MEASURES)
    given = parser.parse_args()
    sizes = given.rows, 10 * given.rows
    records = made_up(sizes[1])
    peaks: dict[str, dict[str, list[int]]] = {name: {} for name in ([given.only] if given.only else MEASURES)}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if "classify" in peaks:
            encoder = str(toys.write_encoder(folder / "encoder"))
            config = TrainingConfig("spam", options=toys.SMALL["spam"], encoder=encoder)
            train(config, toys.examples("spam"), BundleLoader(torch.device("cpu"))).save(folder / "spam", ["made up"])
        for (format, (file, write)), size in product(FILES.items(), sizes):
            write(folder / file, records[:size])
            for name, table in peaks.items():
                table.setdefault(format, []).append(round(MEASURES[name](folder, file, size)))
    for name, table in peaks.items():
        headings = [name, *(f"{size:,} rows, MB" for size in sizes)]
        show(f"{name} memory", headings, ([format, *row] for format, row in table.items()))


if __name__ == "__main__":
    main()
