"""The places where textsift keeps text, and those where it leaves text for others to keep."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from textsift.admin.dead_letters import Letter
from textsift.admin.feedback import FeedbackAdmin
from textsift.admin.forget.context import forget_counts
from textsift.admin.forget.stored import entries_of, orphans_of
from textsift.admin.forget.subject import Subject
from textsift.admin.forgotten_letters import ForgottenLetters
from textsift.config.settings import Settings
from textsift.errors import TextsiftError
from textsift.kafka import Cluster, Consumer
from textsift.kafka.reading import read_to_end
from textsift.messages.records import Offsets, Record
from textsift.state import retention
from textsift.state.archive import Entry


@dataclass
class Erasure:
    """One run of `forget`, as each place is given it."""

    settings: Settings
    cluster: Cluster
    subject: Subject
    seconds: float  # that it waits for the learner
    admin: FeedbackAdmin | None = None  # where there is feedback at all
    copied: Offsets = field(default_factory=dict)  # how far the learner has copied the feedback topic
    entries: list[Entry] = field(default_factory=list)  # the subject's
    namesakes: int = 0  # entries with one of the subject's texts, which name another post or author

    def find_feedback(self) -> None:
        """Call it first. A post's id leads to its text, by which the copies that name no post are found too."""
        kafka = self.settings.kafka
        if {kafka.feedback, kafka.state} <= self.cluster.topics().keys():
            self.admin = FeedbackAdmin(self.cluster)
            archive = self.admin.caught_up(self.seconds).archive
            self.copied, self.entries = archive.cursor.offsets, entries_of(self.subject, archive)
            own, known = {entry.position for entry in self.entries}, self.subject.fingerprints
            self.namesakes = sum(any(m.fingerprint in known for m in e.marks) for e in archive if e.position not in own)

    def records(self, topic: str) -> Iterator[Record]:
        with closing(Consumer(self.cluster)) as consumer:
            for records in read_to_end(consumer, topic):
                yield from records


class Place(NamedTuple):
    """`erase` yields a line for each thing that it did, and raises `TextsiftError` if text stays."""

    name: Callable[[Settings], str]
    erase: Callable[[Erasure], Iterator[str]]


def _archive(erasure: Erasure) -> Iterator[str]:
    """The feedback itself, and what the models learned of it."""
    admin, entries = erasure.admin, erasure.entries
    orphans = orphans_of(erasure.subject, erasure.cluster) if admin else {}
    if erasure.namesakes:
        yield f"kept {_count(erasure.namesakes, 'piece')} with the same text and another id; --text removes those too"
    if not admin or not (entries or orphans):
        yield "nothing found"
        return
    before = admin.statuses()
    after = admin.forget([entry.position for entry in entries], orphans, erasure.seconds).statuses
    yield f"removed {_count(len(entries), 'piece')} of feedback"
    for name, status in after.items():
        if status.version != before[name].version:
            yield f"{name} has unlearned it, and is now {status.version}"
        if any(e.feedback.model == name and not e.outcome and e.before(status.progress.start) for e in entries):
            yield f"{name} is served from an exported bundle, whose files hold what it learned; replace that bundle"
    yield from _bound(erasure, erasure.settings.kafka.state, retention.state_limits(erasure.settings.retention))


def _feedback_topic(erasure: Erasure) -> Iterator[str]:
    """A topic with no keys can lose only its beginning. The archive has all the other feedback from there."""
    topic, subject = erasure.settings.kafka.feedback, erasure.subject
    places = {entry.place for entry in erasure.entries}
    found = [
        record
        for record in (erasure.records(topic) if erasure.admin else ())
        if record.offset < erasure.copied.get(record.partition.partition, 0)
        and (record.place in places or subject.in_record(record.value or b""))
    ]
    if found:
        erasure.cluster.delete_before({record.partition: record.offset + 1 for record in found})
    yield f"removed {_count(len(found), 'record')}" if found else "nothing found"
    if found or erasure.entries:
        yield from _bound(erasure, topic, retention.log_limits(erasure.settings.retention))


def _dead_letters(erasure: Erasure) -> Iterator[str]:
    """Other letters have no second copy, so it deletes none of them, and leaves the topic's retention as it is."""
    settings, cluster, topic = erasure.settings, erasure.cluster, erasure.settings.kafka.dead_letters
    routes = {route.input: route for route in settings.routes}

    def is_theirs(record: Record) -> bool:
        source = Letter(record).source
        return erasure.subject.in_record(record.value or b"", routes.get(source[0].topic) if source else None)

    letters = (
        [(r.partition, r.offset, is_theirs(r)) for r in erasure.records(topic)] if topic in cluster.topics() else []
    )
    if not (found := [(partition, offset) for partition, offset, theirs in letters if theirs]):
        yield "nothing found"
        return
    ForgottenLetters(cluster).add(found)
    yield f"removed {_count(len(found), 'letter')} from `dead-letters list` and `replay`"
    lanes = [[letter for letter in letters if letter[0] == partition] for partition in dict(found)]
    if leading := {p: offset + 1 for lane in lanes for p, offset, _ in takewhile(lambda letter: letter[2], lane)}:
        cluster.delete_before(leading)
    if longer := retention.exceeded(cluster, topic, retention.log_limits(settings.retention)):
        raise TextsiftError(f"the text stays in the topic until you give it {retention.spelt(longer)}")
    yield _delay(settings)


def _bound(erasure: Erasure, topic: str, limits: dict[str, int]) -> Iterator[str]:
    try:
        if lowered := retention.enforce(erasure.cluster, topic, limits):
            yield f"set {retention.spelt(lowered)}"
    except TextsiftError as error:
        raise TextsiftError(f"its files keep the text until you give it {retention.spelt(limits)}: {error}") from error
    yield _delay(erasure.settings)


def _delay(settings: Settings) -> str:
    return f"the brokers' files lose it within {settings.retention.erase_days:g} days"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


PLACES = [
    Place(lambda settings: f"the stored feedback and snapshots in {settings.kafka.state}", _archive),
    Place(lambda settings: f"the feedback topic {settings.kafka.feedback}", _feedback_topic),
    Place(lambda settings: f"the dead letters in {settings.kafka.dead_letters}", _dead_letters),
    Place(lambda settings: "the context store", lambda e: forget_counts(e.settings, e.cluster, e.subject.author)),
]


def out_of_reach(settings: Settings) -> Iterator[str]:
    """The places that may have the text too."""
    for route in settings.routes:
        yield f"the input topic {route.input}"
    for topic in settings.outputs:
        yield f"the output topic {topic}, where a verdict may have the text, its words or its fields"
    if settings.context.enabled:
        yield f"the waves topic {settings.context.waves}, which has each wave's link, handle, number or word"
    yield "files and bundles that `feedback export` wrote, and bundles that were trained on them"
    yield f"what any group but {settings.kafka.group} has stored, and backups or mirrors of the topics"
