"""Remembers results by normalised text, since spam comes in waves."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from textsift.models.labelled.rulings import Standing
from textsift.models.results import Likeness, Result

# The model's name, its version, the digest of the normalised text, and what the text as it was sent adds to that.
Key = tuple[str, str, bytes, Standing]
# One model's result for one text. Where it cannot list all scores, they follow in the order of the model's labels.
Answer = tuple[Result, NDArray[np.float64] | None, Likeness | None]

K = TypeVar("K")
V = TypeVar("V")


class _Recent(OrderedDict[K, V]):
    """Holds at most `capacity` entries. The least recently used go first."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity, self._lock = capacity, threading.Lock()

    def get_all(self, keys: Sequence[K]) -> list[V | None]:
        with self._lock:
            found = list(map(self.get, keys))
            for key in compress(keys, found):
                self.move_to_end(key)
        return found

    def put_all(self, entries: Iterable[tuple[K, V]]) -> None:
        with self._lock:
            for key, value in entries:
                self[key] = value
            for _ in range(len(self) - self._capacity):
                self.popitem(last=False)


class ResultCache:
    """Has two tables. A key of `answers` holds the model's version, so that a result never outlives its model.

    `digests` leads from a text as it was sent to its normalised form, so that an exact repeat is not even normalised.

    >>> cache, key = ResultCache(100), ("spam", "3f2a91c0", digest("hello"), Standing())
    >>> cache.answers.put_all([(key, ({"labels": ["ham"], "scores": {}, "model": "3f2a91c0"}, None, None))])
    >>> cache.answers.get_all([key])[0][0]["labels"]
    ['ham']
    """

    def __init__(self, capacity: int) -> None:
        self.answers: _Recent[Key, Answer] = _Recent(capacity)
        # By the version of the text preparation, and the digest of the text as it was sent.
        self.digests: _Recent[tuple[int, bytes], bytes] = _Recent(capacity)


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
