"""What the `feedback` commands have in common."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from textsift.admin.feedback import FeedbackAdmin
    from textsift.config.settings import Settings


Wait = Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for the learner.")]


class Outcome(StrEnum):
    learned = "learned"
    held = "held"
    waiting = "waiting"
    repeated = "repeated"
    refused = "refused"
    undone = "undone"
    skipped = "skipped"
    forgotten = "forgotten"


def connect(
    config: Path | None, bootstrap: str | None, flags: dict[str, str | None] | None = None
) -> tuple["Settings", "FeedbackAdmin"]:
    from textsift.admin.feedback import FeedbackAdmin
    from textsift.config.loading import load_settings
    from textsift.kafka import Cluster

    settings = load_settings(config, {"kafka.bootstrap": bootstrap} | (flags or {}))
    return settings, FeedbackAdmin(Cluster(settings.kafka))
