"""The state topic's records. A value of any size goes in chunks, and counts only when all of them match its digest.

A record's key is `group/model/base bundle/name/chunk number`. Its value is one line of JSON, then the chunk's bytes.
That line has the `format`, the whole value's `sha256`, and in `pieces` the number of its chunks. A chunk has up to
500,000 bytes, or half of the topic's size limit. Every later release reads format 1.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

from textsift.errors import TextsiftError
from textsift.messages.records import Outgoing, Record

log = logging.getLogger(__name__)

FORMAT = 1
CHUNK_BYTES = 500_000  # half of what a broker takes by default


class StateKey(NamedTuple):
    """What all the chunks of one value share. The group's own values have no model and no base."""

    model: str
    base: str
    name: str


def keyed(topic: str, group: str, key: StateKey, index: int, value: bytes | None) -> Outgoing:
    return Outgoing(topic, f"{group}/{'/'.join(key)}/{index}".encode(), value)


def in_chunks(content: bytes, limit: int = 2 * CHUNK_BYTES) -> list[bytes]:
    """`limit` is the largest record that the topic takes."""
    size = min(CHUNK_BYTES, limit // 2)
    starts = range(0, len(content), size)
    head = json.dumps({"format": FORMAT, "sha256": hashlib.sha256(content).hexdigest(), "pieces": len(starts)})
    return [head.encode() + b"\n" + content[start : start + size] for start in starts]


class Assembly:
    """Follows the state topic for one group, and holds the newest whole content of the keys that are wanted."""

    def __init__(self, group: str, wanted: Callable[[StateKey], bool]) -> None:
        self._group, self._wanted = group, wanted
        self._chunks: dict[StateKey, dict[int, tuple[str, bytes]]] = {}
        self.whole: dict[StateKey, bytes] = {}
        self.sizes: dict[StateKey, int] = {}  # the chunks that each key has, wanted or not; the last written is last

    def add(self, records: Iterable[Record]) -> set[StateKey]:
        """Returns the keys whose whole content changed."""
        changed = set()
        for record in records:
            parts = (record.key or b"").decode(errors="replace").rsplit("/", 4)
            if len(parts) < 5 or parts[0] != self._group or not parts[4].isdecimal():
                continue
            key, index = StateKey(*parts[1:4]), int(parts[4])
            if record.value is None and index:  # a chunk that a shorter content no longer needs
                self._chunks.get(key, {}).pop(index, None)
                if key in self.sizes:
                    self.sizes[key] = min(self.sizes[key], index)
                continue
            size = max(self.sizes.pop(key, 0), index + 1)
            if record.value is None:
                self._chunks.pop(key, None)
                changed |= {key} if self.whole.pop(key, None) else set()
                continue
            self.sizes[key] = size
            if self._wanted(key) and self._completes(key, index, record):
                changed.add(key)
        return changed

    def keep_only(self, stays: Callable[[StateKey, bytes], bool] = lambda key, content: True) -> None:
        """Forgets the other contents, and the sizes of all keys that it does not hold, which grow with the archive."""
        self.whole = {key: content for key, content in self.whole.items() if stays(key, content)}
        self.sizes = {key: size for key, size in self.sizes.items() if key in self.whole or key in self._chunks}

    def _completes(self, key: StateKey, index: int, record: Record) -> bool:
        line, _, chunk = (record.value or b"").partition(b"\n")
        try:
            head = json.loads(line)
            if head["format"] != FORMAT:
                raise TextsiftError(f"the snapshot at {record.place} has format {head['format']}; upgrade textsift")
            digest, count = head["sha256"], int(head["pieces"])
        except (ValueError, KeyError, TypeError):
            log.warning("%s is no chunk of a snapshot, and is passed over", record.place)
            return False
        held = self._chunks.setdefault(key, {})
        held[index] = digest, chunk
        if not all(i in held and held[i][0] == digest for i in range(count)):
            return False
        content = b"".join(held[i][1] for i in range(count))
        if hashlib.sha256(content).hexdigest() != digest:
            log.warning("the snapshot that ends at %s does not match its digest, and is passed over", record.place)
            return False
        self.whole[key] = content
        del self._chunks[key]
        return True
