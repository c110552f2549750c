"""Decides what each record of the feedback topic is: an entry that stands, one that does not, or a command to obey."""

import time
from collections.abc import Mapping

from textsift.config.settings import Settings
from textsift.daemon.learning.session import Session
from textsift.daemon.learning.writer import StateWriter
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import WAVES, Command, Forget, ModelCommand, Rollback, Undo, decode_feedback
from textsift.messages.records import Record
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.state.archive import REFUSED, REPEATED, SKIPPED, UNDONE, Archive, Entry
from textsift.state.chunks import StateKey
from textsift.state.entries import entry_of, noted_outcome
from textsift.state.learning_models import implied_model
from textsift.state.snapshots import Progress
from textsift.state.waves import DECISIONS, stored_decisions


class Clerk:
    """It decides once for each record, and the archive keeps that for every later bundle."""

    def __init__(
        self,
        settings: Settings,
        bases: Mapping[str, Bundle],
        archive: Archive,
        group: Progress,
        sessions: Mapping[str, Session],
        idle: Mapping[StateKey, Progress],
        writer: StateWriter,
    ) -> None:
        """`idle` is the progress of the models and bundles that do not learn now."""
        self._name, self._html = settings.kafka.group, settings.reads_html
        self._models, self._archive, self._group = list(bases), archive, group
        self._sessions, self._writer = sessions, writer
        self._on_waves = [entry for entry in archive if entry.feedback.wave]
        self._decision_seconds = settings.context.decision_hours * 3600
        self._decisions: bytes | None = b""  # as they were last stored, if that is known
        self._idle = {key: progress for key, progress in idle.items() if progress.same_topic(archive.cursor.origin)}
        kinds = {name: session.progress.kind for name, session in sessions.items()}
        self._implied = implied_model(kinds)
        self._only = next(iter(sessions)) if len(sessions) == 1 else None
        if group.sole_model is None:  # the first release did not note it
            read = {name: kind for name, kind in kinds.items() if sessions[name].progress.offsets}
            self._note_sole_model(implied_model({key.model: p.kind for key, p in idle.items()} | read))

    def _note_sole_model(self, name: str | None) -> None:
        if name is not None:
            self._group.sole_model, self._group.sole_until = name, dict(self._group.offsets)

    def note_models(self) -> None:
        """In the group's progress, for the commands and for later learners."""
        self._note_sole_model(self._implied)
        self._group.learning = {name: name in self._sessions for name in self._models}

    def changed_decisions(self) -> dict[StateKey, bytes | None]:
        """The decisions on waves, if they are to be written."""
        before, self._decisions = (
            self._decisions,
            stored_decisions(self._on_waves, time.time() - self._decision_seconds),
        )
        return {} if before == self._decisions else {DECISIONS: self._decisions}

    def store_again(self) -> None:
        self._decisions = b""

    def _implied_for(self, record: Record) -> str | None:
        from_then = record.offset < self._group.sole_until.get(record.partition.partition, 0)
        return self._only or self._implied or (self._group.sole_model if from_then else None)

    def _progresses(self, model: str) -> list[Progress]:
        own = [self._sessions[model].progress] if model in self._sessions else []
        return own + [progress for key, progress in self._idle.items() if key.model == model]

    def read(self, record: Record) -> Entry | Command | None:
        """Changes nothing. None for a record with no value."""
        if record.value is None:
            return None
        archived = self._archive.entries.get(self._archive.cursor.position(record.partition.partition, record.offset))
        return archived or entry_of(record, self._archive.cursor, self._implied_for(record), self._html)

    def enter(self, record: Record, entry: Entry, new: bool, features: Floats | Rejected | None) -> None:
        """Puts it into the archive with its outcome. Only a `new` one is counted, or goes to the dead letters."""
        if entry.position in self._archive.entries:
            return
        feedback, session = entry.feedback, self._sessions.get(entry.feedback.model)
        outcome, cause = noted_outcome(entry.position, self._progresses(feedback.model)) or (None, "")
        if outcome in (REFUSED, REPEATED):
            entry.outcome, entry.cause = outcome, cause
        elif self._archive.repeats(feedback) or (new and session and session.saw_earlier(feedback)):
            entry.outcome = REPEATED
        elif rejection := self._rejection(record, entry, features):
            entry.outcome, entry.cause = REFUSED, rejection.reason
            if new:
                self._writer.reject(record, rejection)
        self._archive.add(entry, time.time())
        if feedback.wave:
            self._on_waves.append(entry)
        if outcome in (UNDONE, SKIPPED):
            self._archive.withdraw([entry], outcome, cause)
        if new and session and entry.outcome in (REFUSED, REPEATED):
            session.events[entry.outcome] += 1

    def _rejection(self, record: Record, entry: Entry, features: Floats | Rejected | None) -> Rejected | None:
        """Feedback that a model once learned stands, even if that model is not served now."""
        try:
            if session := self._sessions.get(entry.feedback.model):
                session.checked(entry.feedback)
            elif not any(entry.before(progress.offsets) for progress in self._progresses(entry.feedback.model)):
                others = [name for name in self._models if name not in self._sessions]
                decode_feedback(record, self._sessions, others, self._implied_for(record))
        except Rejected as rejection:
            return rejection
        return features if isinstance(features, Rejected) else None

    def obey(self, command: Command, new: bool) -> None:
        """A rollback counts one bundle's updates, and so is for that bundle alone, and once. The others always hold."""
        if command.group != self._name:
            return
        if isinstance(command, Forget):
            self._forget(command)
        elif isinstance(command, Undo) and command.model == WAVES:
            entries = list(filter(None, map(self._archive.entries.get, command.places)))
            self._archive.withdraw(entries, UNDONE)
            self._group.note_command(command.id, len(entries) == len(command.places))
        elif isinstance(command, Undo) and not new:
            # An earlier release remembered only so many undone pieces.
            if all(progress.commands.get(command.id, True) for progress in self._progresses(command.model)):
                self._archive.withdraw(filter(None, map(self._archive.entries.get, command.places)), UNDONE)
        elif isinstance(command, ModelCommand) and new and (session := self._sessions.get(command.model)):
            if isinstance(command, Undo):
                session.undo(command.id, command.places)
            elif isinstance(command, Rollback) and command.base == session.base:
                session.roll_back(command.id, command.to, command.until)

    def _forget(self, command: Forget) -> None:
        entries = list(filter(None, map(self._archive.entries.get, command.places)))
        models = {entry.feedback.model for entry in entries if entry.outcome not in (REFUSED, REPEATED)}
        models |= command.corrections.keys()
        for entry in entries:
            self._archive.forget(entry)
        for name in models & self._sessions.keys():
            self._sessions[name].forget(command.corrections.get(name, []))
        self._writer.drop_idle_states(models - {"", WAVES}, self._sessions.values())
        self._group.note_command(command.id, True)
