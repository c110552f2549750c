"""What moderators said of the very posts. It needs no text, no encoder and no guard, and it has no limit of size."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from textsift.models.labelled.judgement import Judgement
from textsift.models.labelled.marks import Marks

_ARRAY = "rulings"


class Standing(NamedTuple):
    """All that a post's marks add to its normalised text. Posts that agree in both get the same result."""

    ruling: int | None = None  # the fingerprint under which a moderator has ruled on the same post
    contacts: bool = False  # whether it has a link host or a telephone number
    unvouched: bool = False  # whether it has one that no cleared post has had
    worded: bool = True


class Rulings:
    """The last judgement of each post, by its fingerprint.

    >>> from textsift.models.labelled.marks import marks_of
    >>> rulings = Rulings([Judgement(("ham",), marks=(marks_of("Track it at post.example"),))])
    >>> [rulings.standing(marks_of(f"Pay at {host}")).unvouched for host in ("post.example", "p0st.example")]
    [False, True]
    """

    def __init__(self, judgements: Iterable[Judgement] = ()) -> None:
        """Oldest first."""
        self.by_post = {marks.fingerprint: each for each in judgements for marks in each.marks}
        self.judgements = list(dict.fromkeys(self.by_post.values()))
        cleared = (each for each in self.judgements if all(label.casefold() == "ham" for label in each.labels))
        self._vouched = {contact for each in cleared for marks in each.marks for contact in marks.contacts}

    def standing(self, marks: Marks) -> Standing:
        ruling = marks.fingerprint if marks.fingerprint in self.by_post else None
        return Standing(ruling, bool(marks.contacts), not marks.contacts <= self._vouched, marks.worded)

    def arrays(self) -> dict[str, np.ndarray]:
        rows = [
            [each.labels, each.unknown, each.id, each.entry_key, [[m.fingerprint, sorted(m.contacts)] for m in marks]]
            for each in self.judgements
            for marks in [[marks for marks in each.marks if self.by_post[marks.fingerprint] == each]]
        ]
        return {_ARRAY: np.frombuffer(json.dumps(rows).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Rulings":
        """A layer from before bundle format 4 has none."""
        rows = json.loads(arrays[_ARRAY].tobytes()) if _ARRAY in arrays else []
        return cls(
            Judgement(
                tuple(labels), tuple(unknown), id, entry_key, tuple(Marks(f, frozenset(c), True) for f, c in marks)
            )
            for labels, unknown, id, entry_key, marks in rows
        )
