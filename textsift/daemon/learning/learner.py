"""The elected learner: it takes up the last checkpoint, learns from the feedback topic, and writes snapshots."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from textsift.config.settings import LearningSettings
from textsift.daemon.learning.session import LearningSession
from textsift.daemon.monitoring import metrics
from textsift.kafka import Cluster, Consumer, Producer
from textsift.kafka.reading import read_to_end
from textsift.messages.dead_letters import Rejected, dead_letter
from textsift.messages.feedback import Command, Feedback, Rollback, Undo, decode_feedback
from textsift.messages.records import Offsets, Outgoing, Partition, Record
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.models.encoder.encoder import plan_batches
from textsift.models.engine import Engine
from textsift.models.kinds import KINDS
from textsift.serving.inference import InferenceQueue
from textsift.state.learning_models import implied_model, learning_models
from textsift.state.pieces import Slot, in_pieces, keyed
from textsift.state.reading import StateWatch, read_state
from textsift.state.snapshots import GROUP_PROGRESS, PROGRESS, Progress

log = logging.getLogger(__name__)

_BATCH = 128
_BATCH_CHARACTERS = 16_000
_PARTITIONS_SECONDS = 5.0  # between looks for new partitions
_KEPT_BASES = 3  # for each model, the bundles whose learning is kept, so that a roll-out can be undone

_Decoded = Feedback | Command | Rejected | None


def learning_bases(bases: Mapping[str, Bundle], settings: LearningSettings) -> dict[str, Bundle]:
    return {name: bases[name] for name in learning_models(settings, {n: base.manifest for n, base in bases.items()})}


class Learner:
    """After any failure, drop it: what it learned but did not write is learned again from the checkpoint."""

    def __init__(
        self,
        cluster: Cluster,
        settings: LearningSettings,
        bases: Mapping[str, Bundle],
        queue: InferenceQueue,
        stack: ExitStack,
    ) -> None:
        self._cluster, self._kafka, self._settings, self._bases = cluster, cluster.settings, settings, bases
        learning = learning_bases(bases, settings)
        self._implied = implied_model({name: base.manifest.kind for name, base in learning.items()})
        self._queue, self._engine = queue, Engine(learning)
        self._limits = cluster.size_limits([self._kafka.dead_letters, self._kafka.state])
        # First fence the last learner. Only then is the state topic's end final.
        producer = Producer(cluster, f"{self._kafka.group}.learner", min(self._limits.values()))
        self._producer = stack.enter_context(closing(producer))
        self._state_watch = stack.enter_context(closing(StateWatch(cluster)))
        self._consumer = stack.enter_context(closing(Consumer(cluster)))
        self._consumer.partitions(self._kafka.feedback)  # so that it knows the topic's id
        ours = {(name, base.version) for name, base in learning.items()}
        state = read_state(cluster, lambda slot: slot.name == PROGRESS or slot[:2] in ours)
        self._sizes = state.sizes
        self._progress = Progress.model_validate_json(state.whole.get(GROUP_PROGRESS, b"{}"))
        if self._progress.sole_model is None:  # the first release did not note it
            stored = ((s.model, value) for s, value in state.whole.items() if s.name == PROGRESS and s.model)
            self._note_sole_model(implied_model({name: Progress.model_validate_json(v).kind for name, v in stored}))
        self._sessions = {name: self._session(name, base, state.whole) for name, base in learning.items()}
        self._partitions: list[Partition] = []
        self._letters: list[Outgoing] = []
        self._reasons: Counter[str] = Counter()
        self._dirty = True
        self._unfinished: Iterator[bool] | None = None  # the last poll's records, while a replay holds them up
        self._stored: Offsets = dict(self._progress.offsets)  # how far the state topic knows the feedback to be read
        self._ends: Offsets = {}
        self.advanced = False  # whether it has stored new progress, or found that there is none to make
        self._write_due = self._partitions_due = 0.0
        log.info(
            "this worker is the learner: %s",
            ", ".join(f"{c.name} at {c.progress.updates} updates" for c in self._sessions.values()),
        )

    def _backlog(self) -> int:
        """The feedback that a successor would have to read."""
        return sum(max(end - self._stored.get(number, 0), 0) for number, end in self._ends.items())

    def _note_sole_model(self, name: str | None) -> None:
        if name is not None:
            self._progress.sole_model, self._progress.sole_until = name, dict(self._progress.offsets)

    def _session(self, name: str, base: Bundle, stored: Mapping[Slot, bytes]) -> LearningSession:
        """A new base begins at the start of the feedback, less what it holds already and what was found bad."""
        start = Progress(topic_id=self._consumer.topic_id(self._kafka.feedback))
        others = [
            Progress.model_validate_json(v) for slot, v in stored.items() if (slot.model, slot.name) == (name, PROGRESS)
        ]
        skips = {skip.model_dump_json(): skip for p in others if start.same_topic(p.topic_id) for skip in p.skipped}
        start.skipped = list(skips.values())
        if KINDS[base.manifest.kind].takes_corrections:
            # What the group read before this model took corrections is in the dead letters, and may be replayed.
            since = [p.since for p in others if start.same_topic(p.topic_id)]
            if not others and start.same_topic(self._progress.topic_id):
                since = [self._progress.offsets]
            start.since = dict(since[0]) if since else {}
            start.offsets = dict(start.since)
        own = {slot.name: content for slot, content in stored.items() if slot[:2] == (name, base.version)}
        exported = base.manifest.training.get("feedback", {})
        if exported.get("topic") == self._kafka.feedback and start.same_topic(exported.get("topic_id")):
            start.offsets = {int(partition): offset for partition, offset in exported["offsets"].items()}
            for earlier in (p for p in others[-1:] if start.same_topic(p.topic_id)):
                start.outcomes = earlier.outcomes  # of the feedback that it will not read
                for partition, offset in start.offsets.items():
                    start.outcomes.cut(partition, offset)
            if not own and not exported.get("topic_id"):
                message = "%s starts after the feedback at offsets %s, and has no topic id to show that it holds that"
                log.warning(message, name, start.offsets)
        return LearningSession(name, base, self._settings, own, start)

    def step(self) -> None:
        """Learns what has arrived, and writes a snapshot if one is due. May block."""
        if self._unfinished is None:
            if time.monotonic() >= self._partitions_due or self._consumer.missed or self._consumer.resets:
                self._find_partitions()
                self._rewrite_lost_state()
            records = self._consumer.poll(0.1, _BATCH)
            if self._consumer.missed or self._consumer.resets:  # the next step finds its place again
                return
            self._unfinished = self._learn(records)
        if next(self._unfinished, False):
            return
        self._unfinished = None
        positions = self._consumer.positions()
        metrics.FEEDBACK_LAG.set(sum(max((end or 0) - position, 0) for position, end in positions.values()))
        self._ends |= {p.partition: end for p, (_, end) in positions.items() if end is not None}
        if self._dirty and time.monotonic() >= self._write_due:
            for partition, (position, _) in positions.items():
                self._pass_to(partition.partition, position)
            self._write()
            self._write_due = time.monotonic() + self._settings.snapshot_seconds

    def _find_partitions(self) -> None:
        self._partitions_due = time.monotonic() + _PARTITIONS_SECONDS
        partitions = self._consumer.partitions(self._kafka.feedback)
        if partitions == self._partitions and not self._consumer.missed and not self._consumer.resets:
            return
        self._drop_stale_offsets()
        starts = {}
        for partition, (first, end) in self._consumer.bounds(partitions).items():
            number = partition.partition
            self._ends[number] = end
            for session in self._sessions.values():
                self._fit_to_retained(session, number, first, end)
            self._progress.offsets[number] = min(self._progress.offsets.get(number, 0), end)
            starts[partition] = min(session.progress.offsets[number] for session in self._sessions.values())
        self._consumer.assign(starts)
        self._partitions, self._consumer.missed, self._dirty = partitions, 0, True

    def _drop_stale_offsets(self) -> None:
        """Drops the offsets that no longer mean what they did: another topic's, or those past a truncation."""
        topic_id = self._consumer.topic_id(self._kafka.feedback)
        if not self._progress.same_topic(topic_id):
            self._progress = Progress()
        for session in self._sessions.values():
            if not session.progress.same_topic(topic_id):
                log.warning("the feedback topic was made again; %s keeps what it learned, and reads on", session.name)
                session.read_from_the_start()
        for progress in (self._progress, *(session.progress for session in self._sessions.values())):
            progress.topic_id = topic_id or progress.topic_id
            for _, (_, number), offset in self._consumer.resets:
                progress.cut(number, offset)
        self._consumer.resets.clear()

    def _rewrite_lost_state(self) -> None:
        if self._state_watch.lost_records():
            log.warning("the state topic was trimmed or made again; writing the snapshots anew")
            for session in self._sessions.values():
                session.store_again()
            self._dirty = True

    def _fit_to_retained(self, session: LearningSession, partition: int, first: int, end: int) -> None:
        progress = session.progress
        if (next := progress.offsets.setdefault(partition, 0)) > end:
            log.warning(
                "feedback partition %d ends before offset %d, so it was made anew: reading all of it", partition, next
            )
            progress.cut(partition, first)
            progress.skipped = []
        elif next < first:
            log.warning(
                "retention deleted offsets %d to %d of feedback partition %d before %s learned them",
                next,
                first - 1,
                partition,
                session.name,
            )
            progress.missed += first - next
            session.events["missed"] += first - next
            session.pass_to(partition, first)

    def _pass_to(self, partition: int, position: int) -> None:
        self._progress.offsets[partition] = max(position, self._progress.offsets.get(partition, 0))
        for session in self._sessions.values():
            session.pass_to(partition, position)

    def _decode(self, record: Record) -> _Decoded:
        if record.value is None:
            return None
        from_then = record.offset < self._progress.sole_until.get(record.partition.partition, 0)
        implied = self._implied or (self._progress.sole_model if from_then else None)
        try:
            return decode_feedback(record, self._sessions, self._bases.keys() - self._sessions.keys(), implied)
        except Rejected as rejection:
            return rejection

    def _learn(self, records: Sequence[Record]) -> Iterator[bool]:
        """Learns each record, and dead-letters those that are rejected.

        Yields between the batches of a replay, so that the worker can stay in the election meanwhile.
        """
        for record, item, features in self._prepared(records, self._sessions):
            try:
                self._apply(record, item, features)
            except Rejected as rejection:
                if record.offset >= self._progress.offsets.get(record.partition.partition, 0):
                    topic = self._kafka.dead_letters
                    self._letters.append(dead_letter(record, rejection, topic, self._limits[topic]))
                    self._reasons[rejection.reason] += 1
            for session in self._sessions.values():
                if session.replay:
                    yield from self._replay(session)
            self._pass_to(record.partition.partition, record.offset + 1)
            self._dirty = True

    def _replay(self, session: LearningSession) -> Iterator[bool]:
        """Nothing is written until it ends, so workers never serve a model that has lost its later feedback."""
        starts = {partition: session.progress.offsets.get(partition.partition, 0) for partition in self._partitions}
        with closing(Consumer(self._cluster)) as consumer:
            for records in read_to_end(consumer, self._kafka.feedback, starts):
                for first in range(0, len(records), _BATCH):
                    for record, item, features in self._prepared(records[first : first + _BATCH], [session.name]):
                        if features is not None:
                            with suppress(Rejected):
                                self._apply(record, item, features)
                    yield True
        session.end_replay()

    def _prepared(
        self, records: Sequence[Record], names: Iterable[str]
    ) -> Iterable[tuple[Record, _Decoded, Floats | Rejected | None]]:
        """Each record, decoded, and with its features if it is feedback that one of the named models wants."""
        decoded = [self._decode(record) for record in records]
        features: dict[int, Floats | Rejected] = {}
        for name in names:
            texts = {
                i: item.text
                for i, (record, item) in enumerate(zip(records, decoded, strict=True))
                if isinstance(item, Feedback)
                and item.model == name
                and self._sessions[name].wants(record.partition.partition, record.offset)
            }
            features.update(zip(texts, self._features(name, list(texts.values())), strict=True))
        return zip(records, decoded, map(features.get, range(len(records))), strict=True)

    def _features(self, name: str, texts: list[str]) -> Sequence[Floats | Rejected]:
        """In groups of bounded length, as a poll may bring many long texts."""
        features: dict[int, Floats | Rejected] = {}
        for rows in plan_batches([len(text) for text in texts], _BATCH_CHARACTERS):
            group = [texts[row] for row in rows]
            found = self._queue.features("learner", self._engine, name, group).result()
            features.update(zip(rows, found, strict=True))
        return [features[row] for row in range(len(texts))]

    def _apply(self, record: Record, item: _Decoded, features: Floats | Rejected | None) -> None:
        if isinstance(item, Rejected):
            raise item
        place = record.partition.partition, record.offset
        if item is None or not (session := self._sessions.get(item.model)) or not session.wants(*place):
            return
        if isinstance(item, Command):
            self._obey(session, item)
            return
        try:
            if isinstance(features, Rejected):
                raise features
            if features is not None:
                session.learn(item, features, *place, self._kafka.feedback)
        except Rejected as rejection:
            session.note(*place, rejection.reason)
            raise

    def _obey(self, session: LearningSession, command: Command) -> None:
        """A rollback counts one bundle's updates, and so is for that bundle alone. An undo holds for any."""
        if command.group != self._kafka.group:
            return
        retained = {p.partition: first for p, (first, _) in self._consumer.bounds(self._partitions).items()}
        if isinstance(command, Undo):
            session.undo(command.id, command.places, retained)
        elif isinstance(command, Rollback) and command.base == session.base:
            session.roll_back(command.id, command.to, command.until, retained)

    def _write(self) -> None:
        """Snapshots, offsets and dead letters in one transaction, so that each piece of feedback counts once."""
        self._note_sole_model(self._implied)
        self._progress.learning = {name: name in self._sessions for name in self._bases}
        slots: dict[Slot, bytes | None] = {GROUP_PROGRESS: self._progress.model_dump_json().encode()}
        for name, session in self._sessions.items():
            slots |= {Slot(name, session.base, slot): content for slot, content in session.changes().items()}
            others = [s.base for s in self._sizes if (s.model, s.name) == (name, PROGRESS) and s.base != session.base]
            slots |= {s: None for s in self._sizes if s.model == name and s.base in others[: 1 - _KEPT_BASES]}
        messages = self._letters
        for slot, content in slots.items():
            size = self._sizes.pop(slot, 0)
            values: Sequence[bytes | None] = (
                in_pieces(content, self._limits[self._kafka.state]) if content else [None] * size
            )
            if content:
                self._sizes[slot] = max(size, len(values))
            messages += [keyed(self._kafka.state, self._kafka.group, slot, i, value) for i, value in enumerate(values)]
        self._producer.write(messages)
        self.advanced |= self._stored != self._progress.offsets or not self._backlog()
        self._letters, self._dirty, self._stored = [], False, dict(self._progress.offsets)
        self._report()

    def _report(self) -> None:
        for reason, count in self._reasons.items():
            metrics.DEAD_LETTERS.labels(reason).inc(count)
        self._reasons.clear()
        for name, session in self._sessions.items():
            for outcome in ("right", "wrong", "repeated", "refused", "undone", "missed"):
                metrics.FEEDBACK.labels(name, outcome).inc(session.events[outcome])
            for cause in ("guard", "rollback", "undo"):
                metrics.ROLLBACKS.labels(name, cause).inc(session.events[cause])
            metrics.UPDATES.labels(name).inc(session.events["right"] + session.events["wrong"])
            session.events.clear()
            metrics.ACCURACY.labels(name).set(session.progress.accuracy or 0)
            if session.progress.guard_score is not None:
                metrics.GUARD_SCORE.labels(name).set(session.progress.guard_score)
