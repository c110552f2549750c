"""Has the workers unlearn the feedback of decisions that were taken back, as `textsift feedback undo` does."""

import logging
from collections.abc import Callable, Collection

from textsift.admin.feedback import FeedbackAdmin
from textsift.admin.history import Piece
from textsift.console import metrics
from textsift.console.cases import outbox
from textsift.console.storage.database import Database
from textsift.errors import TextsiftError
from textsift.kafka import Cluster, Unavailable
from textsift.messages.json_text import from_json
from textsift.state.archive import FORGOTTEN, REFUSED, UNDONE

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5
_PATIENCE_SECONDS = 30
_BATCH = 100


class Undoer:
    """For one thread. An undo stays in the outbox until the learner has done it."""

    def __init__(self, cluster: Cluster, database: Database, pause: Callable[[float], object]) -> None:
        self._cluster, self._database, self._pause = cluster, database, pause

    def step(self) -> None:
        with self._database.reading() as db:
            due = outbox.due(db, "undo", self._database.clock(), _BATCH)
            rows = [row for row in due if not outbox.has_before(db, "feedback", row)]
        if not rows:
            self._pause(_IDLE_SECONDS)
            return
        ids = {id for row in rows for id in from_json(row.value.decode())["feedback"]}
        admin = FeedbackAdmin(self._cluster, only=ids)
        try:
            pieces = None
            admin.undo(pieces := _standing(admin, ids), _PATIENCE_SECONDS)
        except TextsiftError as error:
            if pieces is None or isinstance(error, Unavailable):
                raise
            # If the learner has read the command, and they still stand, it cannot do it at all.
            if left := _standing(admin, ids):
                log.error("the workers keep the feedback %s: %s", ", ".join(piece.id for piece in left), error)
        with self._database.writing() as db:
            outbox.sent(db, rows)
        metrics.SENT.labels("undo").inc(len(rows))

    def close(self) -> None:
        """It holds nothing."""


def _standing(admin: FeedbackAdmin, ids: Collection[str]) -> list[Piece]:
    """Raises unless the learner has read all that was sent so far."""
    state = admin.caught_up(_PATIENCE_SECONDS)
    named = (piece for piece in admin.history(state) if piece.id in ids)
    return [piece for piece in named if piece.outcome not in (REFUSED, UNDONE, FORGOTTEN)]
