"""What an operator can do to online learning from outside the workers."""

import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, groupby
from typing import Any

from textsift.admin.history import Piece, entries_for, pieces_of
from textsift.admin.learning_state import LearningState, LearningStatus, StateView
from textsift.errors import TextsiftError, UsageError
from textsift.kafka import Cluster, Consumer, Producer
from textsift.kafka.reading import read_to_end
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import (
    COMMAND_HEADER,
    WAVES,
    Command,
    Forget,
    ModelCommand,
    Rollback,
    Undo,
    decode_feedback,
)
from textsift.messages.json_text import to_json
from textsift.messages.records import Offsets, Outgoing, Partition, Record
from textsift.state.archive import FORGOTTEN, REFUSED, REPEATED, UNDONE, Position
from textsift.state.chunks import StateKey
from textsift.state.reading import read_state
from textsift.state.snapshots import CHECKPOINT, Snapshot, serving_key

_GONE = (REFUSED, UNDONE, FORGOTTEN)
_SEND_BATCH = 1000
_SENDING_HEADER = "textsift.sending"  # the same on all the records of one call, so that it can find them again


class FeedbackAdmin:
    """Sends feedback and commands to a group's learner, and reads what came of them.

    admin = FeedbackAdmin(Cluster(settings.kafka))
    (piece,) = admin.teach({"row 1": {"model": "spam", "text": "Your parcel is here", "label": "ham"}}, seconds=30)
    admin.undo([piece], seconds=30)
    """

    def __init__(self, cluster: Cluster, only: Collection[str] | None = None) -> None:
        """With `only`, it holds just the archive's pieces with those ids, and all its calls share one reading."""
        self._cluster, self._kafka = cluster, cluster.settings
        self._narrow = None if only is None else StateView(self._kafka.group, only)
        topics = cluster.topics()
        for topic in (self._kafka.feedback, self._kafka.state):
            if topic not in topics:
                advice = "start a worker with a topic model or with learning.corrections on, or give its --config"
                raise UsageError(f"there is no topic {topic}: {advice}")

    def send(self, feedback: Mapping[str, Mapping[str, Any]]) -> bytes:
        """`feedback` is by its place in a file. Nothing is sent unless all of it is well formed. Returns its mark."""
        topic, mark = self._kafka.feedback, uuid.uuid4().hex.encode()
        limit = self._cluster.size_limits([topic])[topic]
        messages = [Outgoing(topic, None, to_json(fields), [(_SENDING_HEADER, mark)]) for fields in feedback.values()]
        for (place, fields), message in zip(feedback.items(), messages, strict=True):
            try:
                decode_feedback(Record(Partition(topic, 0), 0, None, message.value), [fields.get("model", WAVES)], [])
            except Rejected as rejection:
                raise UsageError(f"{place}: {rejection.detail}") from None
            if message.size > limit:
                raise UsageError(f"{place}: {message.size} bytes, and {topic} takes {limit}")
        self._write(messages)
        return mark

    def teach(self, feedback: Mapping[str, Mapping[str, Any]], seconds: float) -> list[Piece]:
        """Sends it, and waits for the learner. Returns each piece, in order, with what has become of it by then."""
        starts = self.ends()
        header = _SENDING_HEADER, self.send(feedback)
        records = [record for record in self._records(starts) if header in record.headers]
        models = [fields.get("model", WAVES) for fields in feedback.values()]
        lasts = {(r.partition.partition, model): r.offset for r, model in zip(records, models, strict=False)}

        def read(state: LearningState) -> bool:
            return all(state.has_read(state.cursor.position(n, offset), model) for (n, model), offset in lasts.items())

        state = self._wait(read, seconds)
        return list(pieces_of(entries_for(records, state), state))

    def _write(self, messages: Sequence[Outgoing]) -> None:
        with closing(Producer(self._cluster)) as producer:
            for start in range(0, len(messages), _SEND_BATCH):
                producer.write(messages[start : start + _SEND_BATCH], patience=60)

    def _records(self, starts: Offsets) -> Iterator[Record]:
        topic = self._kafka.feedback
        with closing(Consumer(self._cluster)) as consumer:
            for records in read_to_end(consumer, topic, {Partition(topic, n): at for n, at in starts.items()}):
                yield from records

    def history(self, state: LearningState | None = None) -> Iterator[Piece]:
        """All the feedback, in each partition's order."""
        state = state or self.state()
        waiting = (entry for entry in entries_for(self._records(state.cursor.offsets), state) if not entry.number)
        return pieces_of(chain(state.archive, waiting), state)

    def ends(self) -> Offsets:
        with closing(Consumer(self._cluster)) as consumer:
            return {
                p.partition: end for p, (_, end) in consumer.bounds(consumer.partitions(self._kafka.feedback)).items()
            }

    def state(self) -> LearningState:
        return self._wait(lambda state: True, 0)

    def caught_up(self, seconds: float) -> LearningState:
        """Once the archive has all the feedback that was sent so far."""
        ends = self.ends()

        def copied(state: LearningState) -> bool:
            return all(state.cursor.offsets.get(partition, 0) >= end for partition, end in ends.items())

        if not copied(state := self._wait(copied, seconds)):
            raise TextsiftError(
                "no learner has stored all the feedback yet, so nothing was changed; start a worker, or raise --wait"
            )
        return state

    def _wait(self, done: Callable[[LearningState], bool], seconds: float) -> LearningState:
        """Follows the state topic until it is as wanted, or the time is up. Returns the last state either way."""
        view, deadline = self._narrow or StateView(self._kafka.group), time.monotonic() + seconds
        with closing(Consumer(self._cluster)) as consumer:
            for records in read_to_end(consumer, self._kafka.state, view.reached):
                view.add(records)
            state = view.state()
            while not done(state) and time.monotonic() < deadline:
                if view.add(consumer.poll(0.1)):
                    state = view.state()
        return state

    def statuses(self) -> Mapping[str, LearningStatus]:
        return self.state().statuses

    def status(self, model: str | None) -> LearningStatus:
        """With no `model`, that of the only topic model, or of the only model that learns."""
        state = self.state()
        if status := state.statuses.get(model or state.implied or ""):
            return status
        names = ", ".join(state.statuses)
        known = f"name one of {names} with --model" if names else "no worker has been its learner yet"
        raise UsageError(f"the group {self._kafka.group} has no such learning model: {known}")

    def _send_command(self, name: str, command: Command) -> None:
        value = command.model_dump_json().encode()
        self._write([Outgoing(self._kafka.feedback, None, value, [(COMMAND_HEADER, name.encode())])])

    def _command(self, name: str, command: ModelCommand, seconds: float) -> LearningStatus | None:
        """Waits for the learner. Returns the model's new status, or None if the command could not be done."""
        self._send_command(name, command)
        state = self._wait(lambda state: command.id in state.statuses[command.model].progress.commands, seconds)
        status = state.statuses[command.model]
        if command.id not in status.progress.commands:
            raise TextsiftError(
                f"no learner has reached the {name} yet; it stays queued, and `feedback status` will show it"
            )
        return status if status.progress.commands[command.id] else None

    def _address(self, status: LearningStatus) -> dict[str, Any]:
        return {"id": uuid.uuid4().hex, "group": self._kafka.group, "model": status.model, "base": status.base}

    def roll_back(self, status: LearningStatus, to: int, seconds: float) -> LearningStatus:
        """To the state with exactly `to` updates, which for 0 is the base bundle's."""
        if to > status.progress.updates:
            raise UsageError(f"{status.model} has {status.progress.updates} updates, so it cannot go back to {to}")
        until = self.state().cursor.positions(self.ends())
        if done := self._command("rollback", Rollback(**self._address(status), to=to, until=until), seconds):
            return done
        raise TextsiftError(
            f"the state with {to} updates is not saved, and the feedback that led to it is gone; "
            "nothing was changed, and `feedback status` lists the states that are saved"
        )

    def find(self, ids: Sequence[str], model: str | None) -> list[Piece]:
        """The feedback with those ids or places, and its repeats. Raises `UsageError` unless it can all be undone."""
        state, wanted = self.state(), set(ids)
        named = [
            piece
            for piece in self.history(state)
            if wanted & {piece.id, piece.entry.place} and model in (None, piece.model)
        ]
        found = []
        for id in dict.fromkeys(ids):
            if not (pieces := [piece for piece in named if id in (piece.id, piece.entry.place)]):
                whose = f" for {model}" if model else ""
                raise UsageError(f"no feedback{whose} has the id {id}; `textsift feedback list` shows the ids")
            standing = [p for p in pieces if p.outcome not in _GONE and state.takes(p.model)]
            if all(piece.outcome == REPEATED for piece in standing):
                why = pieces[0].outcome if pieces[0].outcome in (*_GONE, REPEATED) else "for no learning model"
                raise UsageError(f"there is nothing to undo: the feedback {id} was {why}")
            if len(models := sorted({piece.model for piece in standing})) > 1:
                raise UsageError(f"the id {id} has feedback for {' and '.join(models)}; choose one with --model")
            found += standing
        return found

    def find_by(self, moderator: str, model: str | None) -> list[Piece]:
        """All that one person sent and that can be undone. Raises `UsageError` if there is none."""
        state = self.state()
        theirs = [p for p in self.history(state) if p.feedback.moderator == moderator and model in (None, p.model)]
        if found := [p for p in theirs if p.outcome not in (*_GONE, REPEATED) and state.takes(p.model)]:
            return found
        why = "all of it is undone, repeated or refused" if theirs else "`textsift feedback list` shows the moderators"
        raise UsageError(f"there is no feedback of the moderator {moderator} to undo: {why}")

    def undo(self, pieces: Sequence[Piece], seconds: float) -> list[LearningStatus]:
        """Takes them back, and keeps what came after them. Returns the new status of each model that had any."""
        statuses, done, failed = self.statuses(), [], []
        for model, own in groupby(sorted(pieces, key=lambda piece: piece.model), lambda piece: piece.model):
            places = sorted({piece.entry.position for piece in own})
            if model == WAVES:
                self._undo_on_waves(places, seconds)
            elif status := self._command("undo", Undo(**self._address(statuses[model]), places=places), seconds):
                done.append(status)
            else:
                failed.append(model)
        if failed:
            raise TextsiftError(
                f"{' and '.join(failed)} cannot take that back: it is part of the exported bundle, or later feedback "
                "that would have to be learned again is lost; send the text again with its right label"
                + "".join(f"; {status.model} has undone its own" for status in done)
            )
        return done

    def _undo_on_waves(self, places: list[Position], seconds: float) -> None:
        id = uuid.uuid4().hex
        self._send_command("undo", Undo(id=id, group=self._kafka.group, model=WAVES, base="", places=places))
        done = self._wait(lambda state: id in state.group.commands, seconds).group.commands.get(id)
        if done is None:
            raise TextsiftError(
                "no learner has reached the undo yet; it stays queued, and `feedback list` will show it"
            )
        if not done:
            raise TextsiftError("the learner had not yet read that feedback on a wave; undo it again")

    def forget(
        self, places: Sequence[Position], corrections: Mapping[str, list[str | float]], seconds: float
    ) -> LearningState:
        """Has the learner erase those entries and corrections, and waits until no key holds them."""
        id = uuid.uuid4().hex
        self._send_command("forget", Forget(id=id, group=self._kafka.group, places=places, corrections=corrections))
        if id not in self._wait(lambda state: id in state.group.commands, seconds).group.commands:
            raise TextsiftError(
                "no learner has done it yet; it stays queued, and `feedback list` will show when it is done"
            )
        return self.state()  # all of that transaction

    def learned(self, status: LearningStatus, base: str) -> Snapshot:
        """The newest whole state."""
        keys = [StateKey(status.model, base, name) for name in (serving_key(status.progress.kind), CHECKPOINT)]
        while True:
            whole = read_state(self._cluster, lambda key: key in keys).whole
            if len(whole) < len(keys):
                raise UsageError(f"{status.model} has learned nothing on the bundle {base}; give the workers' --config")
            serving, checkpoint = (Snapshot.from_bytes(whole[key]) for key in keys)
            if serving.version == checkpoint.version:  # or the read ended inside a newer snapshot
                return serving.model_copy(update={"arrays": serving.arrays | checkpoint.arrays})
