"""Writes the learner's state and dead letters in one transaction, so that each piece of feedback counts once."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing

from textsift.daemon.learning.session import Session
from textsift.daemon.monitoring import metrics
from textsift.kafka import Cluster, Producer
from textsift.messages.dead_letters import Rejected, dead_letter
from textsift.messages.records import Outgoing, Record
from textsift.state.chunks import StateKey, in_chunks, keyed
from textsift.state.snapshots import PROGRESS

_KEPT_BASES = 3  # for each model, the bundles whose learning is kept, so that a roll-out can be undone


class StateWriter:
    """Making one fences the last learner. Only then is the state topic's end final."""

    def __init__(self, cluster: Cluster, stack: ExitStack) -> None:
        self._kafka = kafka = cluster.settings
        self._limits = cluster.size_limits([kafka.dead_letters, kafka.state])
        producer = Producer(cluster, f"{kafka.group}.learner", min(self._limits.values()))
        self._producer = stack.enter_context(closing(producer))
        self.sizes: dict[StateKey, int] = {}  # the chunks that each key has; the last written is last
        self._doomed: set[StateKey] = set()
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

    def write(
        self, own: Mapping[StateKey, bytes | None], sessions: Mapping[Session, Mapping[str, bytes | None]]
    ) -> None:
        """`own` is the state of the group as a whole, and each session comes with its `changes`. May block."""
        updates: dict[StateKey, bytes | None] = {**dict.fromkeys(self._doomed), **own}
        of_models = [key for key in self.sizes if key.model]
        for session, changes in sessions.items():
            name = session.name
            updates |= {StateKey(name, session.base, key): content for key, content in changes.items()}
            others = [s.base for s in of_models if (s.model, s.name) == (name, PROGRESS) and s.base != session.base]
            updates |= {s: None for s in of_models if s.model == name and s.base in others[: 1 - _KEPT_BASES]}
        self._producer.write(self._letters + [m for key, value in updates.items() for m in self._records(key, value)])
        self._letters, self._doomed = [], set()
        self._report(sessions)

    def _records(self, key: StateKey, content: bytes | None) -> list[Outgoing]:
        """The keys that a longer content took up are deleted, or compaction would keep its end for ever."""
        values = in_chunks(content, self._limits[self._kafka.state]) if content else []
        spare = [(index, None) for index in range(len(values), self.sizes.pop(key, 0))]
        if values:
            self.sizes[key] = len(values)
        return [keyed(self._kafka.state, self._kafka.group, key, *chunk) for chunk in [*spare, *enumerate(values)]]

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
