"""What arrives on the feedback topic: moderators' feedback, and operators' commands to the learner."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from textsift.config.settings import Action
from textsift.messages.context import WAVE_ID
from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.plain import decode_json
from textsift.messages.json_text import Numeral
from textsift.messages.records import Offsets, Record
from textsift.messages.validation import Id, Message, validated

MAX_LABEL_CHARACTERS = 100
COMMAND_HEADER = "textsift.command"
WAVES = "(waves)"  # stands for the model of feedback on a wave; no model can have that name

NAMES = ("post", "author", "moderator")

_LISTS = ("labels", "unknown")

Name = str | int | None


class FeedbackMessage(Message, title="Feedback"):
    """A text with its right `label`, or for a label model with all of its right `labels`."""

    text: str = Field(description="a string")
    model: str | None = Field(None, description="the name of a model")
    label: str | int | None = Field(None, description="a string or a whole number")
    labels: list[str | int] | None = Field(None, description="a list of strings or whole numbers")
    unknown: list[str | int] | None = Field(None, description="a list of strings or whole numbers")
    id: Id = None
    post: Name = Field(None, description="the post's id, by which `textsift forget` finds it")
    author: Name = Field(None, description="the id of the post's author, likewise")
    moderator: Name = Field(None, description="who sent it")
    links: list[str] | None = Field(None, description="a verdict's `links`, if `text` is that verdict's `text`")


class WaveFeedbackMessage(Message, title="Feedback on a wave"):
    """The action for a wave's later posts."""

    wave: str = Field(pattern=WAVE_ID, description="a wave's id, as a verdict's `context` has it")
    action: Action = Field(description="allow, review or block")
    id: Id = None
    moderator: Name = Field(None, description="who sent it")


@dataclass(frozen=True, slots=True)
class Feedback:
    """One piece of feedback. At least one of `label` and `labels` is set.

    >>> Feedback("f1", "spam", "Your parcel is here", "ham").given(many=False)
    ('ham',)
    >>> Feedback("f2", "labels", "I could murder a coffee", labels=()).given(many=True)
    ()
    """

    id: Id
    model: str
    text: str
    label: str | None = None
    labels: tuple[str, ...] | None = None
    unknown: tuple[str, ...] = ()  # the labels that the moderator did not judge
    post: str | None = None
    author: str | None = None
    moderator: str | None = None
    links: tuple[str, ...] | None = None  # of the post's markup; with None, the text may be that markup itself
    wave: str | None = None
    action: Action | None = None  # for that wave

    def given(self, many: bool) -> tuple[str, ...]:
        """The labels that apply. `many` says whether the model gives a text any number of labels, or just one."""
        if self.label is not None and (self.labels is None or not many):
            return (self.label,)
        labels = self.labels or ()
        if not many and len(labels) != 1:
            raise Rejected("invalid_label", f"{self.model} takes one `label`, and `labels` lists {len(labels)}")
        return labels


class Command(BaseModel):
    """An operator's command goes by the feedback topic, so that only the learner ever writes state."""

    id: str
    group: str


class ModelCommand(Command):
    model: str
    base: str


class Rollback(ModelCommand):
    """From `textsift feedback rollback`."""

    to: int  # the updates to go back to, or 0 for the base bundle
    until: Offsets  # the feedback topic's ends when it was sent: a backlog of bad feedback is skipped too


class Undo(ModelCommand):
    """From `textsift feedback undo`."""

    places: list[tuple[int, int]] = Field(min_length=1)  # the position in the archive of each piece to take back


class Forget(Command):
    """From `textsift forget`. It names no text, post or author, since it stays in the feedback topic for a while."""

    places: list[tuple[int, int]]  # the position in the archive of each piece to erase
    corrections: dict[str, list[str | int | float]] = {}  # by model, the ids of those whose feedback the archive lacks


# By the value of `COMMAND_HEADER`.
COMMANDS: dict[str, type[Command]] = {"rollback": Rollback, "undo": Undo, "forget": Forget}


def decode_feedback(
    record: Record, learning: Collection[str], others: Collection[str], implied: str | None = None
) -> Feedback | Command:
    """`learning` and `others` are the names of the models that learn, and of the rest.

    `implied` is the model for feedback that names none, where several learn.
    """
    fields = decode_json(record)
    for name, command in COMMANDS.items():
        if (COMMAND_HEADER, name.encode()) in record.headers:
            try:
                return command.model_validate(fields)
            except ValidationError:
                raise Rejected("invalid_json", f"not a command as textsift sends it for `{name}`") from None
    links, on_wave = fields.get("links"), _on_wave(fields)
    if on_wave and not _has_labelled_text(fields):
        return Feedback(
            on_wave.id, WAVES, "", on_wave.action, **names_in(fields), wave=on_wave.wave, action=on_wave.action
        )
    message = _validated({name: value for name, value in fields.items() if name not in (*NAMES, "links")})
    if not message.text.strip():
        raise Rejected("missing_text", "the text is blank")
    model = message.model
    if model is None:
        model = next(iter(learning)) if len(learning) == 1 else implied
    if model in others:
        raise Rejected("model_cannot_learn", f"{model} does not learn here; those that do are {', '.join(learning)}")
    if model is None or model not in learning:
        raise Rejected("unknown_model", f"`model` is {str(model)[:64]!r}; those that learn are {', '.join(learning)}")
    return Feedback(
        message.id,
        model,
        message.text,
        None if message.label is None else _label(message.label),
        None if message.labels is None else tuple(map(_label, message.labels)),
        tuple(map(_label, message.unknown or ())),
        **names_in(fields),
        links=tuple(links) if isinstance(links, list) and all(isinstance(link, str) for link in links) else None,
        wave=on_wave.wave if on_wave else None,
        action=on_wave.action if on_wave else None,
    )


def _has_labelled_text(fields: Mapping[str, Any]) -> bool:
    return fields.get("text") is not None and any(fields.get(name) is not None for name in ("label", "labels"))


def _on_wave(fields: Mapping[str, Any]) -> WaveFeedbackMessage | None:
    """Beside a labelled text, a producer may have fields of its own under these names."""
    wave = fields.get("wave")
    ours = isinstance(wave, str) and re.match(WAVE_ID, wave) and fields.get("action") is not None
    if wave is None or (_has_labelled_text(fields) and not ours):
        return None
    return validated(WaveFeedbackMessage, {name: fields.get(name) for name in ("wave", "action", "id")})


def names_in(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Its `post`, `author` and `moderator` as strings. A producer may have objects of its own under those names.

    >>> names_in({"post": 7, "author": {"name": "Sam"}, "moderator": ""})
    {'post': '7'}
    """
    given = {name: fields.get(name) for name in NAMES}
    usable = {name: value for name, value in given.items() if type(value) in (str, int, float, Numeral) and value != ""}
    return {name: str(value).encode(errors="replace").decode() for name, value in usable.items()}


def _validated(fields: Mapping[str, Any]) -> FeedbackMessage:
    if fields.get("label") is None:
        message = validated(FeedbackMessage, fields)
        if message.labels is None:
            raise Rejected("invalid_label", "there is no `label`, and no list of `labels`")
        return message
    # Beside a `label`, a producer may have fields of its own under the lists' names. Those are ignored.
    with suppress(Rejected):
        message = validated(FeedbackMessage, fields)
        for given in [*(message.labels or ()), *(message.unknown or ())]:
            _label(given)
        return message
    return validated(FeedbackMessage, {name: value for name, value in fields.items() if name not in _LISTS})


def _label(given: str | int) -> str:
    label = " ".join(str(given).split())
    if not 0 < len(label) <= MAX_LABEL_CHARACTERS or not label.isprintable():
        raise Rejected("invalid_label", f"a label must be 1 to {MAX_LABEL_CHARACTERS} printable characters")
    return label
