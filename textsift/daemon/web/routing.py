"""What the routes that take a POST share: how FastAPI gets their bodies, and how it describes their refusals."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from textsift.daemon.web.bodies import body_text, json_object
from textsift.daemon.web.errors import ErrorResponse

_REFUSALS = {
    400: "The request is wrong, and the message says where.",
    401: "The key is missing or wrong.",
    403: "The key does not allow this.",
    408: "The request took too long to arrive.",
    413: "The body is too large.",
    415: "The body is compressed.",
    422: "A text made a model fail.",
    429: "The server is full. Try again after `Retry-After` seconds.",
    431: "The URL and the headers are too large.",
    503: "The worker is stopping or, for feedback, Kafka does not answer. Try again.",
}


class _ParsedRequest(Request):
    fields: dict[str, Any]

    async def json(self) -> dict[str, Any]:
        return self.fields


class JsonRoute(APIRoute):
    """Parses the body as a Kafka record is parsed, whatever its `Content-Type`. FastAPI then validates the fields."""

    def parse(self, text: str) -> dict[str, Any]:
        return json_object(text)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def parse_first(original: Request) -> Response:
            MutableHeaders(scope=original.scope)["content-type"] = "application/json"
            request = _ParsedRequest(original.scope, original.receive)
            request.fields = self.parse(body_text(await request.body()))
            return await handle(request)

        return parse_first


def json_router(error: type = ErrorResponse, route_class: type[JsonRoute] = JsonRoute) -> APIRouter:
    """`error` is the shape of its refusals. A handler's name is its operation's, and its docstring is for callers."""
    return APIRouter(
        route_class=route_class,
        responses={status: {"description": text, "model": error} for status, text in _REFUSALS.items()},
        generate_unique_id_function=lambda route: route.name,
    )
