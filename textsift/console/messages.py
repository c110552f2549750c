"""What the console and the platform tell each other: decisions go out, and appeals come in."""

from typing import Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from textsift.config.settings import Action
from textsift.messages.records import Source
from textsift.messages.validation import Id, Message

Queue = Literal["review", "appeal", "wave", "audit"]


class DecisionMessage(TypedDict):
    """A moderator's decision on one post, or the taking back of one."""

    schema: Literal[1]
    decision: str  # unique, so that a reader can drop a repeat
    id: str | float
    source: Source | None
    action: Action  # what holds from now on
    labels: list[str]
    was: Action  # what held until now
    queue: Queue
    moderator: str
    at: str
    wave: NotRequired[str]
    undoes: NotRequired[str]  # the decision that this takes back


class AppealMessage(Message, title="Appeal"):
    """Asks for another look at the post with that `id`."""

    id: Id = Field()
    note: str | None = Field(None, description="a string")
