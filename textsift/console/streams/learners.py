"""Finds out which models learn from decisions, and which labels each has."""

from collections.abc import Callable
from contextlib import suppress

from textsift.admin.learning_state import LearningState, StateView
from textsift.config.settings import Settings
from textsift.console.cases import teaching
from textsift.console.storage.database import Database
from textsift.decision.review import Reviewed
from textsift.errors import UsageError
from textsift.kafka import Cluster, Consumer
from textsift.kafka.reading import read_to_end
from textsift.models.kinds import KINDS
from textsift.models.manifest import locate, read_manifest
from textsift.state.learning_models import learning_models

_LOOK_SECONDS = 2


def note_configured(settings: Settings, database: Database) -> None:
    """Until the workers have said, the configured bundles stand in. This host need not hold them."""
    manifests = {}
    for name, source in settings.models.items():
        with suppress(UsageError):
            manifests[name] = read_manifest(locate(source))[0]
    kinds = {name: KINDS[manifests[name].kind] for name in learning_models(settings.learning, manifests)}
    models = {n: Reviewed(manifests[n].labels, k.multi_label, k.adds_labels) for n, k in kinds.items() if k.finds_harm}
    with database.writing() as db:
        if not teaching.learning(db) or not settings.learning.enabled:
            teaching.note_learning(db, models)


def note_reported(state: LearningState, database: Database) -> None:
    """A model that learns, but whose progress the state topic lacks for now, stays as it was known."""
    if not state.learning:
        return
    harms = {name: status for name, status in state.learning.items() if status.kind.finds_harm}
    reported = {n: Reviewed(s.progress.labels, s.kind.multi_label, s.kind.adds_labels) for n, s in harms.items()}
    noted = state.group.learning
    with database.writing() as db:
        known = teaching.learning(db).items()
        silent = {name: model for name, model in known if name not in state.statuses and noted.get(name, not noted)}
        teaching.note_learning(db, silent | reported)


class Learners:
    """Follows the progress that the workers' learner writes to the state topic. For one thread."""

    def __init__(self, cluster: Cluster, database: Database, pause: Callable[[float], object]) -> None:
        self._cluster, self._database, self._pause = cluster, database, pause
        self._progress = StateView(cluster.settings.group, ids=())
        self._consumer: Consumer | None = None

    def step(self) -> None:
        if self._consumer:
            if self._progress.add(self._consumer.poll(0.5)):
                self._note()
        elif self._cluster.settings.state in self._cluster.topics():
            self._consumer = Consumer(self._cluster)
            for records in read_to_end(self._consumer, self._cluster.settings.state):
                self._progress.add(records)
            self._note()
        else:
            self._pause(_LOOK_SECONDS)

    def _note(self) -> None:
        note_reported(self._progress.state(), self._database)

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
