"""`/v1/classify` and `/v1/feedback`, which take and give the same messages as the Kafka topics."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from pydantic import Field, PlainValidator, SkipValidation
from typing_extensions import TypedDict

from textsift.daemon.web.bodies import refusal, require_at_most
from textsift.daemon.web.errors import ApiError, json_response
from textsift.daemon.web.feedback import FeedbackWriter
from textsift.daemon.web.processor import CallProcessor
from textsift.daemon.web.routing import json_router
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import FeedbackMessage, WaveFeedbackMessage
from textsift.messages.json_text import type_name
from textsift.messages.posts import PostMessage
from textsift.messages.validation import Message
from textsift.messages.verdicts import VerdictMessage

FEEDBACK_PATH = "/v1/feedback"

# For the description. The writer checks the very bytes that go to Kafka, as the learner will.
_AnyFeedback = FeedbackMessage | WaveFeedbackMessage
_UncheckedFeedback = Annotated[Any, PlainValidator(dict, json_schema_input_type=_AnyFeedback), Body()]


class ClassifyRequest(Message):
    """Posts to judge. Rules can test any of a post's fields."""

    posts: list[SkipValidation[PostMessage]]  # each is checked as it is read, as on Kafka
    explain: bool = Field(False, description="Adds reasons to each result, at several times the cost.")


class ClassifyResponse(TypedDict):
    """A verdict for each post, in order."""

    verdicts: list[VerdictMessage]


class FeedbackResponse(TypedDict):
    """Kafka has the feedback, and the learner will take it to this model."""

    model: str


def classify_router(processor: CallProcessor, max_posts: int) -> APIRouter:
    router = json_router()

    @router.post("/v1/classify", response_model=ClassifyResponse)
    async def classify(asked: ClassifyRequest) -> Response:
        """Gives each post the verdict that it would get on Kafka. A post with no id gets its number, from 1."""
        require_at_most(max_posts, asked.posts, "posts")
        explain, served = asked.explain, processor.served
        posts = [
            processor.read(served, _post_fields(post, f"posts[{index}]"), index + 1, f"posts[{index}]")
            for index, post in enumerate(asked.posts)
        ]
        judged = await processor.judge(served, posts, "posts", explain)
        return json_response({"verdicts": [each.verdict.message(each.post.id) for each in judged]})

    return router


def _post_fields(post: Any, place: str) -> dict[str, Any]:
    if not isinstance(post, dict):
        raise ApiError(
            400, "not_an_object", f'{place} is {type_name(post)}, not an object as in {{"text": "…"}}', place
        )
    return post


def feedback_router(writer: FeedbackWriter) -> APIRouter:
    router = json_router()

    @router.post(FEEDBACK_PATH, status_code=202, response_model=FeedbackResponse)
    async def feedback(request: Request, _: _UncheckedFeedback) -> Response:
        """Writes one piece of feedback to the feedback topic, and answers once Kafka has it."""
        body = await request.body()
        try:
            return json_response({"model": await writer.send(body)}, 202)
        except Rejected as rejection:
            raise refusal(rejection) from None

    return router


async def feedback_with_no_broker(request: Request) -> Response:
    raise ApiError(501, "no_broker", "feedback goes through Kafka, so it needs `textsift run --api-port N`")
