"""Stands before every route: checks the key and the limits, reads the body, and counts the call."""

import asyncio
import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Literal, NamedTuple
from urllib.parse import unquote_to_bytes

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from textsift.config.settings import ApiSettings
from textsift.daemon.monitoring import metrics
from textsift.daemon.web.errors import ApiError, queue_full
from textsift.daemon.web.keys import Keys
from textsift.errors import described
from textsift.serving.shares import FairShares

log = logging.getLogger(__name__)

Access = Literal["open", "verdicts", "feedback"]  # which kind of key a route needs

HUNG_UP = 499  # the status that is counted for a caller that left before its answer, as nginx has it
_SMALL_BODY_BYTES = 16_384
_SIZE_CLASSES = (1024, _SMALL_BODY_BYTES)
_LARGE_BODIES = 16  # bodies that are not small may come to this many times `api.max_body_bytes` at once


class Caller(NamedTuple):
    """Behind a proxy all callers may look the same, so calls of very different sizes count as different callers'.

    >>> Caller.of("10.0.0.7", 80) == Caller.of("10.0.0.7", 900) != Caller.of("10.0.0.7", 50_000)
    True
    """

    name: bytes | str  # its key, or else its address
    size_class: int

    @classmethod
    def of(cls, name: bytes | str, body_bytes: int) -> "Caller":
        return cls(name, bisect_left(_SIZE_CLASSES, body_bytes))


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)  # of the call that is being answered


class Guard:
    """ASGI middleware. What can be refused from the head alone is, so that an overload costs little.

    app.add_middleware(Guard, settings=settings.api, routes={"/v1/classify": "verdicts"}, full=processor.full)
    """

    def __init__(
        self, app: ASGIApp, settings: ApiSettings, routes: Mapping[str, Access], full: Callable[[Caller], bool]
    ) -> None:
        """`full` tells whether the models' queue would refuse a caller now."""
        self._app, self._settings, self._routes, self._full = app, settings, routes, full
        self._keys = Keys(settings)
        self._bodies = FairShares(_LARGE_BODIES * settings.max_body_bytes)  # bytes of the large ones of open calls
        for route in routes:  # a series that starts at its first event hides that event from rate()
            for status in (202 if routes[route] == "feedback" else 200, 429, 500, 503):
                metrics.API_CALLS.labels(route, status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, path = time.perf_counter(), HUNG_UP, scope["path"]
        route = path if path in self._routes else "other"

        async def answer(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._pass_on(scope, receive, answer)
        except ApiError as error:
            await error.response(path)(scope, receive, answer)
        except asyncio.CancelledError:
            if status == HUNG_UP:
                stopped = ApiError(503, "stopping", "the server stopped before the call was done; try again")
                await stopped.response(path)(scope, receive, answer)
        except Exception as error:
            log.error("a call to %s failed: %s", route, described(error))
            await ApiError(500, "internal_error", "the server failed").response(path)(scope, receive, answer)
        metrics.API_CALLS.labels(route, status).inc()
        if status < 300:
            metrics.API_SECONDS.labels(route).observe(time.perf_counter() - started)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        name = self._admit(scope, headers)
        with ExitStack() as stack:
            if (body := await self._read(receive, stack, name)) is None:
                return
            CALLER.set(Caller.of(name, len(body)))

            async def replay() -> Message:
                return {"type": "http.request", "body": body}

            # All that `receive` can tell from here on is that the caller is gone, or has its answer.
            work, gone = asyncio.ensure_future(self._app(scope, replay, send)), asyncio.ensure_future(receive())
            stack.callback(work.cancel)
            stack.callback(gone.cancel)
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()

    def _admit(self, scope: Scope, headers: Mapping[bytes, bytes]) -> bytes | str:
        """Returns the caller's name."""
        if scope.get("state", {}).get("one_too_many"):
            message = f"{self._settings.max_connections:,} connections are open already (api.max_connections)"
            raise ApiError(429, "too_many_connections", message, headers={"Connection": "close"})
        access = self._routes.get(scope["path"], "open") if scope["method"] == "POST" else "open"
        shown = _shown_keys(headers, scope["query_string"])
        if access == "verdicts" and not self._keys.allow_verdicts(shown):
            message = "the key is not valid" if shown else "give a key, as `Authorization: Bearer KEY` or as `?key=KEY`"
            raise ApiError(401, "invalid_api_key", message)
        if access == "feedback" and not self._keys.allow_feedback(shown):
            status = 403 if shown or not self._settings.feedback_keys_file else 401
            raise ApiError(status, "invalid_api_key", "feedback needs a key of its own, from api.feedback_keys_file")
        if headers.get(b"content-encoding", b"identity").lower() != b"identity":
            raise ApiError(415, "compressed_body", "send the body as it is, with no Content-Encoding")
        self._require_fitting(size := int(headers.get(b"content-length", 0)))
        # Of several keys that are shown, only a valid one names the caller.
        name = next((key for key in shown if self._keys.allow_verdicts([key])), None) or (scope["client"] or [""])[0]
        if access == "verdicts" and b"content-length" in headers and self._full(Caller.of(name, size)):
            raise queue_full()
        return name

    async def _read(self, receive: Receive, stack: ExitStack, name: bytes | str) -> bytes | None:
        """The whole body, or None if the caller left. A large one counts as held until the stack closes."""
        body, held = bytearray(), 0
        stack.callback(lambda: self._bodies.add(name, -held))
        try:
            async with asyncio.timeout(self._settings.request_seconds):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._require_fitting(len(body))
                    if len(body) > _SMALL_BODY_BYTES:
                        self._bodies.add(name, len(body) - held)
                        held = len(body)
                        if self._bodies.load > 1 and not self._bodies.admits(name, 0):
                            raise ApiError(429, "queue_full", "too many large calls are open; try again in a second")
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            late = f"the request's body took over {self._settings.request_seconds:g} s (api.request_seconds)"
            raise ApiError(408, "request_timeout", late) from None
        return None

    def _require_fitting(self, size: int) -> None:
        if size > (most := self._settings.max_body_bytes):
            raise ApiError(413, "body_too_large", f"the body is over {most:,} bytes (api.max_body_bytes)")


def _shown_keys(headers: Mapping[bytes, bytes], query: bytes) -> list[bytes]:
    """Google's clients put the key in the URL or in a header of their own, and may send a bearer token beside it."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    in_url = next((pair[4:] for pair in query.split(b"&") if pair.startswith(b"key=")), b"")
    shown = [token.strip() * (scheme.lower() == b"bearer"), headers.get(b"x-goog-api-key"), unquote_to_bytes(in_url)]
    return [key for key in shown if key]
