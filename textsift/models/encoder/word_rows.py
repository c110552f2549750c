"""Reads the rows of a word table from its file as they are needed."""

import json
import os
import threading
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MOST_ROWS = 16_384  # that are kept


class WordRows:
    """A float32 table in a safetensors file. Any thread may index it, with at most `most` distinct ids at once.

    A mapping would do the same, but the system maps a row's neighbours too, so that soon all of the table is resident:
    380 MB of the default encoder's, most of it for languages that a stream does not hold.

        rows = WordRows(Path("model.safetensors"), "embeddings.word_embeddings.weight")
        rows[np.array([0, 35378, 2])]  # [3, 384]
    """

    def __init__(self, file: Path, name: str, most: int = MOST_ROWS) -> None:
        self._descriptor = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        header_bytes = int.from_bytes(os.pread(self._descriptor, 8, 0), "little")
        described = json.loads(os.pread(self._descriptor, header_bytes, 8))[name]
        count, width = described["shape"]
        self._start = 8 + header_bytes + described["data_offsets"][0]
        self._rows = np.empty((most, width), np.float32)
        self._places = np.full(count, -1, np.int32)  # of each id among the rows
        self._used = 0
        self._lock = threading.Lock()

    def __deepcopy__(self, memo: object) -> None:
        """A copy of a network is made to be changed, so its table is no longer the file's."""

    def __getitem__(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        with self._lock:
            missing = set(ids[self._places[ids] < 0].tolist())
            if self._used + len(missing) > len(self._rows):
                self._places[:], self._used, missing = -1, 0, set(ids.tolist())
            size = self._rows[0].nbytes
            for id in missing:
                self._rows[self._used] = np.frombuffer(os.pread(self._descriptor, size, self._start + id * size), "<f4")
                self._places[id] = self._used
                self._used += 1
            return self._rows[self._places[ids]]
