"""Starts each learning model's session where the state topic left it."""

import logging
from collections.abc import Mapping, Sequence

from textsift.config.settings import Settings
from textsift.daemon.learning.correction_session import CorrectionSession
from textsift.daemon.learning.network_session import NetworkSession
from textsift.daemon.learning.session import Session
from textsift.decision.thresholds import Threshold
from textsift.models.bundle import Bundle
from textsift.models.kinds import KINDS
from textsift.state.archive import Archive
from textsift.state.chunks import StateKey
from textsift.state.snapshots import GROUP_PROGRESS, PROGRESS, Progress

log = logging.getLogger(__name__)


def stored_progresses(stored: Mapping[StateKey, bytes]) -> dict[StateKey, Progress]:
    """Of every model and every base bundle."""
    return {s: Progress.model_validate_json(v) for s, v in stored.items() if s.name == PROGRESS and s != GROUP_PROGRESS}


def resumed_session(
    name: str,
    base: Bundle,
    settings: Settings,
    policy: Sequence[Threshold],
    archive: Archive,
    stored: Mapping[StateKey, bytes],
) -> Session:
    """A new base begins at the start of the archive, or after the feedback that was exported into it."""
    cursor, corrections = archive.cursor, KINDS[base.manifest.kind].takes_corrections
    start = Progress(topic_id=cursor.origin, missed=cursor.missed)
    own = {key.name: content for key, content in stored.items() if key[:2] == (name, base.version)}
    if corrections and not any(key.model == name for key in stored):
        # What the group read before this model took corrections is in the dead letters, and may be replayed.
        start.since = cursor.positions(Progress.model_validate_json(stored.get(GROUP_PROGRESS, b"{}")).offsets)
    exported = base.manifest.training.get("feedback", {})
    if exported.get("topic") == settings.kafka.feedback and start.same_topic(exported.get("topic_id")):
        start.offsets, start.missed = {int(partition): at for partition, at in exported["offsets"].items()}, 0
        if not own and not exported.get("topic_id"):
            message = "%s starts after the feedback at offsets %s, and has no topic id to show that it holds that"
            log.warning(message, name, start.offsets)
    arguments = name, base, settings.learning, archive, own, start
    session = CorrectionSession(*arguments, policy=policy) if corrections else NetworkSession(*arguments)
    if not session.progress.same_topic(cursor.origin):
        log.warning("%s learned from another feedback topic; it keeps that, and reads on", name)
        session.read_from_the_start()
    session.progress.topic_id = cursor.origin or session.progress.topic_id
    return session
