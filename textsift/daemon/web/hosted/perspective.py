"""`/v1alpha1/comments:analyze`, as Perspective's callers send and read it."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired

from fastapi import APIRouter, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, model_validator
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from textsift.config.settings import ApiSettings
from textsift.daemon.web.bodies import json_object
from textsift.daemon.web.errors import ApiError, GoogleErrorResponse, json_response
from textsift.daemon.web.hosted.comments import guess_language, sentence_spans, utf16_spans
from textsift.daemon.web.hosted.mapping import ATTRIBUTES, Formula, LabelMapping
from textsift.daemon.web.processor import CallProcessor
from textsift.daemon.web.routing import JsonRoute, json_router
from textsift.messages.json_text import Numeral
from textsift.models.results import Classification
from textsift.models.text.normalise import Span
from textsift.models.text.pieces import MAX_CHARACTERS, MAX_LINES, capped

ANALYZE_PATH = "/v1alpha1/comments:analyze"

_EXAMPLE: dict[str, Any] = {"comment": {"text": "Good point. You fool."}, "requestedAttributes": {"TOXICITY": {}}}
_STRING_OR_BARE_KEY = re.compile(r'(?s)"(?:[^"\\]++|\\.)*+"?|(\w++)(?=\s*+:)|\w++')


class _Proto(BaseModel):
    """As lenient as Google's JSON: a name may be in snake case, null means unset, and "true" is true."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return {} if fields is None else fields
        return {k: v.digits if isinstance(v, Numeral) else v for k, v in fields.items() if v is not None}


class TextEntry(_Proto):
    """The comment. As on Perspective, only plain text is taken."""

    text: str = ""
    type: Literal["TEXT_TYPE_UNSPECIFIED", "PLAIN_TEXT"] = "PLAIN_TEXT"


class AttributeParameters(_Proto):
    """Scores below `scoreThreshold` are left out."""

    score_threshold: FiniteFloat = 0.0
    score_type: Literal["SCORE_TYPE_UNSPECIFIED", "PROBABILITY"] = "PROBABILITY"


class AnalyzeCommentRequest(_Proto):
    """`context`, `doNotStore`, `sessionId` and `communityId` are taken and ignored. No comment is ever stored."""

    # `_require_complete` refuses what is missing, since it must do so in Perspective's own words.
    model_config = ConfigDict(
        json_schema_extra={"required": ["comment", "requestedAttributes"], "examples": [_EXAMPLE]}
    )

    comment: TextEntry = TextEntry()
    requested_attributes: dict[str, AttributeParameters] = Field({}, max_length=100)
    languages: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = Field(
        [], max_length=100
    )
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False
    client_token: str = ""


class Score(TypedDict):
    """From 0 to 1."""

    value: float
    type: Literal["PROBABILITY"]


class SpanScore(TypedDict):
    """`begin` and `end` count UTF-16 code units."""

    begin: int
    end: int
    score: Score


class AttributeScores(TypedDict):
    """With `spanAnnotations` each sentence is a span, and otherwise the whole comment is."""

    spanScores: NotRequired[list[SpanScore]]
    summaryScore: NotRequired[Score]


class AnalyzeCommentResponse(TypedDict):
    """The scores. The verdict's action is in the header `Textsift-Action`."""

    attributeScores: dict[str, AttributeScores]
    languages: list[str]
    detectedLanguages: list[str]
    clientToken: NotRequired[str]


class _GoogleRoute(JsonRoute):
    def parse(self, text: str) -> dict[str, Any]:
        try:
            return json_object(text)
        except ApiError:  # Google takes keys with no quotes, and the `curl` example in Perspective's guide has none
            return json_object(_STRING_OR_BARE_KEY.sub(lambda match: f'"{match[1]}"' if match[1] else match[0], text))


def analyze_router(processor: CallProcessor, settings: ApiSettings) -> APIRouter:
    mapping = LabelMapping(ATTRIBUTES, settings.attributes)
    router = json_router(GoogleErrorResponse, _GoogleRoute)

    @router.post(ANALYZE_PATH, response_model=AnalyzeCommentResponse)
    async def analyze(asked: AnalyzeCommentRequest) -> Response:
        """Stands in for Perspective's AnalyzeComment. An attribute that no label serves is an error."""
        _require_complete(asked)
        served = processor.served
        text = asked.comment.text
        formulas = _requested(asked, mapping.formulas(processor.manifests(served)), settings.languages)
        spans = sentence_spans(text, settings.max_posts) if asked.span_annotations else [(0, len(text))]
        pieces = [text, *(text[begin:end] for begin, end in spans if len(spans) > 1)]
        posts = [processor.read(served, {"text": piece}) for piece in pieces]
        whole, *parts = await processor.classify(served, posts)
        (judged,) = processor.decide(served, posts[:1], [whole])
        by_span = dict(zip(utf16_spans(text, spans), parts or [whole], strict=True))
        scores = {
            name: _scores(formula, asked.requested_attributes[name].score_threshold, whole, by_span)
            for name, formula in formulas.items()
        }
        detected = [guess_language(text)]
        answer = AnalyzeCommentResponse(
            attributeScores={name: found for name, found in scores.items() if found},
            languages=asked.languages or detected,
            detectedLanguages=detected,
        )
        if asked.client_token:
            answer["clientToken"] = asked.client_token
        return json_response(answer, headers={"Textsift-Action": judged.verdict.action})

    return router


def _require_complete(asked: AnalyzeCommentRequest) -> None:
    if not asked.comment.text:
        raise _invalid("COMMENT_EMPTY", "Comment must be non-empty.")
    if capped(asked.comment.text) != asked.comment.text:  # the answer has no way to say that the rest went unread
        limit = f"{MAX_CHARACTERS:,} characters and {MAX_LINES:,} lines"
        raise _invalid("COMMENT_TOO_LONG", f"Comment text too long. The limit is {limit}.")
    if not asked.requested_attributes:
        raise _invalid("NO_REQUESTED_ATTRIBUTES", "Missing requested_attributes")


def _requested(
    asked: AnalyzeCommentRequest, formulas: Mapping[str, Formula], languages: Sequence[str]
) -> dict[str, Formula]:
    """Each requested attribute's formula. One that cannot be scored is an error, unless it may be dropped."""
    readable = not asked.languages or not set(map(_primary, asked.languages)).isdisjoint(map(_primary, languages))
    found = {}
    for name in asked.requested_attributes:
        formula = formulas.get(name) or formulas.get(name.removesuffix("_EXPERIMENTAL"))
        if formula and readable:
            found[name] = formula
        elif asked.drop_unsupported_attributes:
            continue
        elif formula is None:
            message = f"Unknown requested attribute: {name[:64]}. This server scores {', '.join(formulas) or 'none'}."
            raise _invalid("INVALID_REQUEST", message)
        else:
            message = f"Attribute {name} does not support request languages: {', '.join(asked.languages)[:200]}"
            about = {"requestedLanguages": asked.languages, "attribute": name}
            raise _invalid("LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", message, languageNotSupportedByAttributeError=about)
    return found


def _primary(language: str) -> str:
    """`zh` for `zh-Hant`."""
    return language.lower().replace("_", "-").partition("-")[0]


def _scores(
    formula: Formula, least: float, whole: Classification, by_span: Mapping[Span, Classification]
) -> AttributeScores:
    found = AttributeScores()
    if spans := [
        SpanScore(begin=begin, end=end, score=Score(value=value, type="PROBABILITY"))
        for (begin, end), part in by_span.items()
        if (value := formula.score(part)) >= least
    ]:
        found["spanScores"] = spans
    if (value := formula.score(whole)) >= least:
        found["summaryScore"] = Score(value=value, type="PROBABILITY")
    return found


def _invalid(kind: str, message: str, **about: Any) -> ApiError:
    """Callers match Perspective's `errorType` and the start of its messages, so both are kept."""
    return ApiError(400, kind.lower(), message, detail={"errorType": kind, **about})
