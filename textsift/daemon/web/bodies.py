"""Reads a call's body by the rules of a Kafka record, and says what is wrong with it."""

from typing import Any

from fastapi.exceptions import RequestValidationError

from textsift.daemon.web.errors import ApiError
from textsift.messages.dead_letters import Rejected
from textsift.messages.json_text import MAX_DEPTH, from_json, too_deep, type_name


def body_text(body: bytes) -> str:
    """A body is UTF-8 whatever its `Content-Type` says, since many of Perspective's callers send none."""
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ApiError(400, "invalid_utf8", f"byte {error.start} of the body is not UTF-8") from None


def json_object(text: str) -> dict[str, Any]:
    if too_deep(text):
        raise ApiError(400, "json_too_deep", f"the JSON is nested more than {MAX_DEPTH} deep")
    try:
        fields = from_json(text)
    except ValueError as error:
        raise ApiError(400, "invalid_json", f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "not_an_object", f"the body is {type_name(fields)}, not an object")
    return fields


def invalid_request(error: RequestValidationError) -> ApiError:
    """Names the first field that is wrong. FastAPI's own answer would quote the post."""
    first = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:64]}" for part in first["loc"][1:])[1:]
    problem = "Input should be an object" if first["type"] == "model_attributes_type" else first["msg"]
    return ApiError(400, "invalid_request", f"`{place}`: {problem}", place)


def refusal(rejection: Rejected, place: str | None = None) -> ApiError:
    """What would be a dead letter on Kafka, with the same reason as its code."""
    status = {"model_failed": 422, "record_too_large": 413}.get(rejection.reason, 400)
    return ApiError(status, rejection.reason, f"{place}: {rejection.detail}" if place else rejection.detail, place)


def require_at_most(most: int, items: Any, place: str) -> None:
    """Call it before the items are read, so that an oversized list costs no work."""
    if isinstance(items, list) and len(items) > most:
        message = f"`{place}` has {len(items):,} items, and one call takes {most:,} (api.max_posts)"
        raise ApiError(400, "too_many_posts", message, place)
