"""Writes a model, with all that it has learned online, as an ordinary bundle."""

from pathlib import Path

from textsift.admin.feedback import FeedbackAdmin
from textsift.admin.learning_state import LearningStatus
from textsift.config.settings import Settings
from textsift.models.bundle import write_bundle
from textsift.models.online import learner_class
from textsift.serving.loading import bundle_loader


def export_bundle(settings: Settings, admin: FeedbackAdmin, status: LearningStatus, out: Path) -> str:
    """Returns the version that it wrote. The bundle notes how far it has read the feedback, so as not to repeat it."""
    worker = settings.worker.model_copy(update={"device": "cpu", "runtime": "torch"})
    base = bundle_loader(worker).open(settings.models[status.model])
    snapshot = admin.learned(status, base.version)
    learner = learner_class(base.model.kind)(base.model, settings.learning.memory, None)
    learner.restore(snapshot.labels, snapshot.arrays)
    feedback = {"version": snapshot.version, "topic": settings.kafka.feedback, "offsets": snapshot.offsets}
    training = base.manifest.training | {"feedback": feedback | {"topic_id": status.progress.topic_id}}
    scores = {"guard_score": status.progress.guard_score}
    write_bundle(out, learner.export(), base.encoder, training, scores, base.manifest.policy)
    return snapshot.version
