"""Finds a subject in the state topic: its entries in the archive, and corrections that have no entry."""

from textsift.admin.forget.subject import Subject
from textsift.kafka import Cluster
from textsift.models.corrections.sketch import sketches
from textsift.models.corrections.units import UNKNOWN_ENTRY, Units
from textsift.models.text.normalise import VERSIONS, normalise
from textsift.models.text.pieces import capped
from textsift.state.archive import FORGOTTEN, Archive, Entry
from textsift.state.reading import read_state
from textsift.state.snapshots import CHECKPOINT, CORRECTIONS, Snapshot


def entries_of(subject: Subject, archive: Archive) -> list[Entry]:
    """It also tells the subject the texts of the entries that name it."""
    named = [(entry, subject.is_named(entry.feedback.post, entry.feedback.author)) for entry in archive]
    for entry in (entry for entry, theirs in named if theirs and entry.feedback.model):
        subject.add_text(entry.feedback.text)
        subject.add_text(entry.text)
        subject.fingerprints |= {marks.fingerprint for marks in entry.marks}
    return [
        entry
        for entry, theirs in named
        if entry.outcome != FORGOTTEN and (_has_text(entry, subject) if theirs is None else theirs)
    ]


def _has_text(entry: Entry, subject: Subject) -> bool:
    if not entry.feedback.model:
        return subject.in_record(entry.feedback.text.encode())
    return any(marks.fingerprint in subject.fingerprints for marks in entry.marks) or subject.has_text(
        entry.feedback.text
    )


def orphans_of(subject: Subject, cluster: Cluster) -> dict[str, list[str | float]]:
    """By model, the ids of corrections with the subject's wording whose feedback the archive never had."""
    forms = [normalise(capped(text), version) for text in subject.texts for version in VERSIONS]
    wordings = {row.tobytes() for row in sketches(forms)} if forms else set()
    found: dict[str, list[str | float]] = {}
    for key, content in read_state(cluster, lambda key: key.name in (CORRECTIONS, CHECKPOINT)).whole.items():
        for units in Units.stored_in(Snapshot.from_bytes(content).arrays):
            for id, entry_key, sketch in zip(units.ids, units.entry_keys, units.sketches, strict=True):
                if entry_key == UNKNOWN_ENTRY and sketch.tobytes() in wordings:
                    found.setdefault(key.model, []).append(id)
    return found
