"""Puts the routes together, with what holds for all of them: headers, limits and errors."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.base import RequestResponseEndpoint
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from textsift.console import metrics
from textsift.console.cases import outbox, quality
from textsift.console.desk import Desk
from textsift.console.refusals import Refusal
from textsift.console.storage.database import DatabaseAway
from textsift.console.web import api
from textsift.console.web.access import Stranger, TheDesk, check_form
from textsift.console.web.pages import account, figures, people, record, waves, work
from textsift.console.web.rendering import page
from textsift.errors import described
from textsift.messages.json_text import to_json

log = logging.getLogger(__name__)

_MOST_BODY_BYTES = 100_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}

probes = APIRouter(default_response_class=PlainTextResponse)


@probes.get("/healthz")
async def healthz() -> str:
    return "ok\n"


@probes.get("/readyz")
def readyz(desk: TheDesk) -> str:
    """Moderators can work without Kafka, so its trouble is told, and is no failure."""
    with desk.database.reading() as db:
        outbox.due(db, "decision", 0, 1)
    return "".join(f"{part}: {cause}\n" for part, cause in desk.troubles.copy().items()) or "ok\n"


@probes.get("/metrics")
def exposed(desk: TheDesk) -> Response:
    with desk.database.reading() as db:
        period, unsent = quality.whole(db, desk.now(), metrics.DAYS), outbox.size(db)
    metrics.renew(desk.backlog(), period, unsent, desk.now())
    return Response(generate_latest(metrics.REGISTRY), media_type="text/plain; version=0.0.4")


def _problem(request: Request, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    if request.url.path.startswith("/api/"):
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else headers
        return Response(to_json({"error": message}), status, challenge, "application/json")
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(f"{message}\n".encode(errors="replace"), status, headers)
    return page(request, "error.html", status, title=HTTPStatus(status).phrase, status_code=status, message=message)


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Stranger) and not request.url.path.startswith("/api/"):
        return RedirectResponse("/login", 303)
    if isinstance(error, Refusal):
        return _problem(request, error.status, str(error))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _problem(request, 422, f"{'.'.join(map(str, first['loc'][1:])) or first['loc'][0]}: {first['msg']}.")
    if isinstance(error, HTTPException):
        message = "There is no such page." if error.status_code == 404 else f"{error.detail}."
        return _problem(request, error.status_code, message, error.headers)
    if isinstance(error, DatabaseAway):
        log.error("%s", error)
        return _problem(request, 503, "The database does not answer. Try again in a moment: nothing is done twice.")
    log.error("a request failed: %s", described(error))
    return _problem(request, 500, "The console failed. Its log says where.")


async def _guarded(request: Request, call: RequestResponseEndpoint) -> Response:
    try:
        response = await call(request)
    except Exception as error:  # or the server would log its words, which may quote a post
        response = _explain(request, error)
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = "max-age=600" if request.url.path.startswith("/static/") else "no-store"
    return response


def create_app(desk: Desk) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.desk = desk
    for router in (probes, api.router):
        app.include_router(router)
    for part in (account, work, waves, record, figures, people):
        app.include_router(part.router, dependencies=[Depends(check_form)])
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    for kind in (Refusal, RequestValidationError, HTTPException, DatabaseAway):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=_MOST_BODY_BYTES)
    app.middleware("http")(_guarded)
    return app
