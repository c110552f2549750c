"""The state topic's records. A value of any size goes in pieces, and counts only when all of them match its digest.

A key is `group/model/base bundle/slot/piece number`. A value is one line of JSON, then the piece's bytes.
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
PIECE_BYTES = 500_000  # half of what a broker takes by default


class Slot(NamedTuple):
    model: str
    base: str
    name: str


def keyed(topic: str, group: str, slot: Slot, index: int, value: bytes | None) -> Outgoing:
    return Outgoing(topic, f"{group}/{'/'.join(slot)}/{index}".encode(), value)


def in_pieces(content: bytes, limit: int = 2 * PIECE_BYTES) -> list[bytes]:
    """`limit` is the largest record that the topic takes."""
    size = min(PIECE_BYTES, limit // 2)
    starts = range(0, len(content), size)
    head = json.dumps({"format": FORMAT, "sha256": hashlib.sha256(content).hexdigest(), "pieces": len(starts)})
    return [head.encode() + b"\n" + content[start : start + size] for start in starts]


class Assembly:
    """Follows the state topic for one group, and holds the newest whole content of the slots that are wanted."""

    def __init__(self, group: str, wanted: Callable[[Slot], bool]) -> None:
        self._group, self._wanted = group, wanted
        self._pieces: dict[Slot, dict[int, tuple[str, bytes]]] = {}
        self.whole: dict[Slot, bytes] = {}
        self.sizes: dict[Slot, int] = {}  # the keys that each slot takes up, wanted or not; the last written is last

    def add(self, records: Iterable[Record]) -> set[Slot]:
        """Returns the slots whose whole content changed."""
        changed = set()
        for record in records:
            parts = (record.key or b"").decode(errors="replace").rsplit("/", 4)
            if len(parts) < 5 or parts[0] != self._group or not parts[4].isdecimal():
                continue
            slot, index = Slot(*parts[1:4]), int(parts[4])
            if record.value is None and index:  # a key that a shorter content no longer needs
                self._pieces.get(slot, {}).pop(index, None)
                if slot in self.sizes:
                    self.sizes[slot] = min(self.sizes[slot], index)
                continue
            size = max(self.sizes.pop(slot, 0), index + 1)
            if record.value is None:
                self._pieces.pop(slot, None)
                changed |= {slot} if self.whole.pop(slot, None) else set()
                continue
            self.sizes[slot] = size
            if self._wanted(slot) and self._completes(slot, index, record):
                changed.add(slot)
        return changed

    def _completes(self, slot: Slot, index: int, record: Record) -> bool:
        line, _, piece = (record.value or b"").partition(b"\n")
        try:
            head = json.loads(line)
            if head["format"] != FORMAT:
                raise TextsiftError(f"the snapshot at {record.place} has format {head['format']}; upgrade textsift")
            digest, count = head["sha256"], int(head["pieces"])
        except (ValueError, KeyError, TypeError):
            log.warning("%s is no piece of a snapshot, and is passed over", record.place)
            return False
        held = self._pieces.setdefault(slot, {})
        held[index] = digest, piece
        if not all(i in held and held[i][0] == digest for i in range(count)):
            return False
        content = b"".join(held[i][1] for i in range(count))
        if hashlib.sha256(content).hexdigest() != digest:
            log.warning("the snapshot that ends at %s does not match its digest, and is passed over", record.place)
            return False
        self.whole[slot] = content
        del self._pieces[slot]
        return True
