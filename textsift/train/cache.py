"""An encoder that keeps its output on disk, so that training again on the same texts skips the slow part."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from textsift.errors import UsageError
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.encoder.network import Part


class StateCache:
    """Token states in half precision, by encoder and text. Several processes may share a folder."""

    def __init__(self, folder: Path, encoder: Encoder, early: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._encoder, self._last = encoder, Part.EARLY if early else Part.LATE
        name = encoder.fingerprint + "-int8" * (encoder.runtime == "int8") + "-early" * early
        self._path = folder / f"{name}.sqlite"
        with self._explained():
            self._db = sqlite3.connect(self._path, timeout=120)
            self._db.executescript(
                "pragma synchronous = off; create table if not exists states (key blob primary key, value blob)"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise UsageError(f"cannot use the cache {self._path}: {error}; if it is damaged, delete it") from error

    def encode(self, pieces: Sequence[str]) -> Packed:
        with self._explained():
            found = {piece: self._get(piece) for piece in pieces}
        if missing := [piece for piece, value in found.items() if not value]:
            fresh = self._encoder.encode(missing, self._last)
            for piece, states in zip(missing, fresh.values.half().cpu().split(fresh.lengths.tolist()), strict=True):
                found[piece] = states.numpy().tobytes()
            with self._explained(), self._db:
                self._db.executemany("replace into states values (?, ?)", [(_key(p), found[p]) for p in missing])
        width = self._encoder.width
        values = torch.frombuffer(bytearray().join(found[piece] for piece in pieces), dtype=torch.float16)
        lengths = torch.tensor([len(found[piece]) // (2 * width) for piece in pieces])
        return Packed(values.view(-1, width).to(self._encoder.device), lengths)

    def _get(self, piece: str) -> bytes:
        row = self._db.execute("select value from states where key = ?", (_key(piece),)).fetchone()
        return bytes(row[0]) if row else b""


def _key(piece: str) -> bytes:
    return hashlib.blake2b(piece.encode(), digest_size=16).digest()
