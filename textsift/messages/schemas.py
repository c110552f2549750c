"""The JSON Schemas of the messages and of the configuration."""

from typing import Any

from pydantic import TypeAdapter

from textsift.config.settings import Settings
from textsift.messages.context import WaveMessage
from textsift.messages.feedback import FeedbackMessage, WaveFeedbackMessage
from textsift.messages.posts import PostMessage
from textsift.messages.verdicts import VerdictMessage


def schemas(**others: Any) -> dict[str, dict[str, Any]]:
    """`others` are the shapes of a higher package's messages."""
    shapes = {"post": PostMessage, "verdict": VerdictMessage, "feedback": FeedbackMessage, "configuration": Settings}
    shapes |= {"wave": WaveMessage, "wave-feedback": WaveFeedbackMessage}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | TypeAdapter(shape).json_schema() for name, shape in (shapes | others).items()}
