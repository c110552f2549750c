"""`/v1/moderations`, as the `openai` package sends and reads it."""

import uuid
from collections.abc import Mapping, Set
from typing import Any, Literal, cast

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from typing_extensions import TypedDict

from textsift.config.settings import ApiSettings
from textsift.daemon.web.bodies import require_at_most
from textsift.daemon.web.errors import ApiError, json_response
from textsift.daemon.web.hosted.mapping import CATEGORIES, Formula, LabelMapping
from textsift.daemon.web.processor import CallProcessor
from textsift.daemon.web.routing import json_router
from textsift.judge.decide import Judged
from textsift.messages.json_text import type_name
from textsift.messages.verdicts import VerdictMessage
from textsift.models.text.pieces import MAX_CHARACTERS, MAX_LINES, capped


class TextPart(TypedDict):
    """One part of an input."""

    type: Literal["text"]
    text: str


class ModerationRequest(BaseModel):
    """Each string gets a result. A list of parts is one input, and gets one."""

    # `_texts` checks the input, and refuses a missing one.
    model_config = ConfigDict(json_schema_extra={"required": ["input"]})

    input: SkipValidation[str | list[str] | list[TextPart]] = cast(Any, None)
    model: Any = Field(None, description="It is ignored, as the worker's own models answer.")


class Moderation(TypedDict):
    """A category that no label serves is false and 0, and has no applied input types. `textsift` is the verdict."""

    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[Literal["text"]]]
    textsift: VerdictMessage


class ModerationResponse(TypedDict):
    """`model` has the version of each model that answered."""

    id: str
    model: str
    results: list[Moderation]


def moderations_router(processor: CallProcessor, settings: ApiSettings) -> APIRouter:
    mapping = LabelMapping(CATEGORIES, settings.categories)
    router = json_router()

    @router.post("/v1/moderations", response_model=ModerationResponse)
    async def moderations(asked: ModerationRequest) -> Response:
        """Stands in for OpenAI's moderation endpoint. `flagged` means a true category, or a rule's match."""
        served = processor.served
        require_at_most(settings.max_posts, asked.input, "input")
        posts = [processor.read(served, {"text": text}, n) for n, text in enumerate(_texts(asked.input), 1)]
        for index, post in enumerate(posts):
            _require_readable(post.text, f"input[{index}]" if len(posts) > 1 else "input")
        judged = await processor.judge(served, posts, "input")
        manifests = processor.manifests(served)
        formulas = mapping.formulas(manifests)
        versions = ",".join(f"{name}={served.engine.bundles[name].version}" for name in manifests)
        allowing = {rule.name for rule in served.models.policy.rules if rule.action == "allow"}
        results = [_moderation(each, formulas, allowing) for each in judged]
        return json_response({"id": f"modr-{uuid.uuid4().hex}", "model": f"textsift:{versions}", "results": results})

    return router


def _texts(given: Any) -> list[str]:
    """The text of each result that is due. pydantic's errors for a union would not name the one cause."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list):
        problem = "is missing" if given is None else f"is {type_name(given)}"
        raise ApiError(400, "invalid_type", f"`input` {problem}; give a string, or a list of strings or parts", "input")
    if all(isinstance(item, str) for item in given):
        return given
    for index, part in enumerate(given):
        place = f"input[{index}]"
        if isinstance(part, dict) and part.get("type") == "image_url":
            raise ApiError(400, "unsupported_input", f"`{place}` is an image, and textsift judges only text", place)
    for index, part in enumerate(given):
        if isinstance(given[0], str) and not isinstance(part, str):
            problem = f"is {type_name(part)}, in a list of strings"
        elif not isinstance(given[0], str) and not _is_text_part(part):
            problem = 'is not a text part, as in {"type": "text", "text": "…"}'
        else:
            continue
        raise ApiError(400, "invalid_type", f"`input[{index}]` {problem}", f"input[{index}]")
    return ["\n".join(part["text"] for part in given)]


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)


def _require_readable(text: str, place: str) -> None:
    """Their clients would take an answer about the start of a text for one about all of it."""
    if capped(text) != text:
        limit = f"{MAX_CHARACTERS:,} characters and {MAX_LINES:,} lines"
        raise ApiError(400, "string_above_max_length", f"`{place}` is too long; the limit is {limit}", place)


def _moderation(judged: Judged, formulas: Mapping[str, Formula], allowing: Set[str]) -> dict[str, Any]:
    """`allowing` names the `allow` rules, which set the models aside here as they do in the verdict."""
    found, verdict = judged.classification, judged.verdict
    labels = set()
    if allowing.isdisjoint(verdict.rules):
        labels = {(model, label) for model, result in found.results.items() for label in result["labels"]}
        causes = cast(list[dict[str, Any]], verdict.because)
        labels |= {(cause["model"], cause["label"]) for cause in causes if "label" in cause}
    categories = {name: name in formulas and formulas[name].applies(labels) for name in CATEGORIES}
    return {
        "flagged": any(categories.values()) or any(rule not in allowing for rule in verdict.rules),
        "categories": categories,
        "category_scores": {name: formulas[name].score(found) if name in formulas else 0.0 for name in CATEGORIES},
        "category_applied_input_types": {name: ["text"] if name in formulas else [] for name in CATEGORIES},
        "textsift": judged.verdict.message(judged.post.id),
    }
