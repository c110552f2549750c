"""One model's learning session with no broker, fed as the learner feeds it."""

from collections.abc import Mapping, Sequence
from typing import Any

from textsift.config.settings import LearningSettings
from textsift.daemon.learning.correction_session import CorrectionSession
from textsift.daemon.learning.network_session import NetworkSession
from textsift.daemon.learning.session import Session
from textsift.decision.thresholds import Threshold
from textsift.messages.feedback import Feedback
from textsift.models.batch import Floats
from textsift.models.bundle import Bundle
from textsift.models.kinds import KINDS
from textsift.state.archive import Archive, Entry, Position
from textsift.state.entries import readings
from textsift.state.snapshots import Progress


class Classroom:
    """`stored` has the keys that the session has written, and `now` is its clock."""

    session: Session

    def __init__(
        self, base: Bundle, stored: Mapping[str, bytes] | None = None, policy: Sequence[Threshold] = (), **settings: Any
    ) -> None:
        self.base, self.name, self.settings = base, base.model.kind, LearningSettings(**settings)
        self.stored, self.archive, self.now, self._policy = dict(stored or {}), Archive({}), 0.0, policy
        self._features: dict[Position, Floats] = {}
        self.restart()
        self._next = self.session.progress.offsets.get(0, 0)

    def restart(self) -> None:
        arguments = self.name, self.base, self.settings, self.archive, self.stored, Progress(), lambda: self.now
        corrections = KINDS[self.name].takes_corrections
        self.session = CorrectionSession(*arguments, self._policy) if corrections else NetworkSession(*arguments)

    def learn(self, feedback: Feedback, features: Floats) -> Entry:
        at, self._next = self._next, self._next + 1
        entry = Entry((0, at), f"feedback:0:{at}", at + 1, self.now, feedback, readings(feedback, html=False))
        self.session.checked(feedback)
        self.archive.add(entry, self.now)
        self._features[entry.position] = features
        self.session.learn(entry, features)
        return entry

    def store(self) -> None:
        """Lets the session catch up with the archive, and takes its changes."""
        session = self.session
        session.unlearn_withdrawn()
        if session.replaying or session.progress.offsets.get(0, 0) < self._next:
            for entry in filter(session.wants, self.archive):
                session.learn(entry, self._features[entry.position])
            session.caught_up()
            session.pass_to({0: self._next})
        self.stored = {key: value for key, value in (self.stored | session.changes()).items() if value}
