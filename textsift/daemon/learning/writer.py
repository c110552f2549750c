"""Writes the learner's slots and dead letters in one transaction, so that each piece of feedback counts once."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing

from textsift.daemon.learning.session import Session
from textsift.daemon.monitoring import metrics
from textsift.kafka import Cluster, Producer
from textsift.messages.dead_letters import Rejected, dead_letter
from textsift.messages.records import Outgoing, Record
from textsift.state.pieces import Slot, in_pieces, keyed
from textsift.state.snapshots import PROGRESS

_KEPT_BASES = 3  # for each model, the bundles whose learning is kept, so that a roll-out can be undone


class StateWriter:
    """Making one fences the last learner. Only then is the state topic's end final."""

    def __init__(self, cluster: Cluster, stack: ExitStack) -> None:
        self._kafka = kafka = cluster.settings
        self._limits = cluster.size_limits([kafka.dead_letters, kafka.state])
        producer = Producer(cluster, f"{kafka.group}.learner", min(self._limits.values()))
        self._producer = stack.enter_context(closing(producer))
        self.sizes: dict[Slot, int] = {}  # the keys that each slot takes up; the last written is last
        self._doomed: set[Slot] = set()
        self._letters: list[Outgoing] = []
        self._reasons: Counter[str] = Counter()

    def reject(self, record: Record, rejection: Rejected) -> None:
        topic = self._kafka.dead_letters
        self._letters.append(dead_letter(record, rejection, topic, self._limits[topic]))
        self._reasons[rejection.reason] += 1

    def drop_idle_states(self, models: Collection[str], sessions: Collection[Session]) -> None:
        """What those models learned on bundles that do not serve now. Such a bundle learns again when it returns."""
        serving = {(session.name, session.base) for session in sessions}
        self._doomed |= {s for s in self.sizes if s.model in models and s[:2] not in serving and s.name != PROGRESS}

    def write(self, own: Mapping[Slot, bytes | None], sessions: Mapping[Session, Mapping[str, bytes | None]]) -> None:
        """`own` are the slots of the group as a whole, and each session comes with its `changes`. May block."""
        slots: dict[Slot, bytes | None] = {**dict.fromkeys(self._doomed), **own}
        of_models = [slot for slot in self.sizes if slot.model]
        for session, changes in sessions.items():
            name = session.name
            slots |= {Slot(name, session.base, slot): content for slot, content in changes.items()}
            others = [s.base for s in of_models if (s.model, s.name) == (name, PROGRESS) and s.base != session.base]
            slots |= {s: None for s in of_models if s.model == name and s.base in others[: 1 - _KEPT_BASES]}
        self._producer.write(self._letters + [m for slot, value in slots.items() for m in self._records(slot, value)])
        self._letters, self._doomed = [], set()
        self._report(sessions)

    def _records(self, slot: Slot, content: bytes | None) -> list[Outgoing]:
        """The keys that a longer content took up are deleted, or compaction would keep its end for ever."""
        values = in_pieces(content, self._limits[self._kafka.state]) if content else []
        spare = [(index, None) for index in range(len(values), self.sizes.pop(slot, 0))]
        if values:
            self.sizes[slot] = len(values)
        return [keyed(self._kafka.state, self._kafka.group, slot, *piece) for piece in [*spare, *enumerate(values)]]

    def _report(self, sessions: Collection[Session]) -> None:
        for reason, count in self._reasons.items():
            metrics.DEAD_LETTERS.labels(reason).inc(count)
        self._reasons.clear()
        for session in sessions:
            name, progress = session.name, session.progress
            for outcome in ("right", "wrong", "repeated", "refused", "undone", "missed"):
                metrics.FEEDBACK.labels(name, outcome).inc(session.events[outcome])
            for cause in ("guard", "rollback", "undo"):
                metrics.ROLLBACKS.labels(name, cause).inc(session.events[cause])
            metrics.UPDATES.labels(name).inc(session.events["right"] + session.events["wrong"])
            session.events.clear()
            metrics.ACCURACY.labels(name).set(progress.accuracy or 0)
            if progress.guard_score is not None:
                metrics.GUARD_SCORE.labels(name).set(progress.guard_score)
            metrics.show_held(name, progress.held_by)
