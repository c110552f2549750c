"""Puts the routes together as one FastAPI application, behind the guard."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from textsift.config.settings import ApiSettings
from textsift.daemon.web.bodies import invalid_request
from textsift.daemon.web.errors import ApiError
from textsift.daemon.web.feedback import FeedbackWriter
from textsift.daemon.web.guard import Access, Guard
from textsift.daemon.web.hosted.discovery import DISCOVERY_PATH, discovery
from textsift.daemon.web.hosted.openai import moderations_router
from textsift.daemon.web.hosted.perspective import analyze_router
from textsift.daemon.web.native import FEEDBACK_PATH, classify_router, feedback_router, feedback_with_no_broker
from textsift.daemon.web.processor import CallProcessor

_DESCRIPTION_PATH = "/openapi.json"
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "google": {"type": "apiKey", "in": "header", "name": "X-Goog-Api-Key"},
}


def create_app(settings: ApiSettings, processor: CallProcessor, writer: FeedbackWriter | None) -> FastAPI:
    """With no `writer` there is no broker. Feedback then gets 501, and the description leaves its route out."""
    app = FastAPI(
        title="textsift",
        version=version("textsift"),
        openapi_url=_DESCRIPTION_PATH,
        docs_url=None,  # these two pages load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},  # it could quote a post
    )
    access: dict[str, Access] = dict.fromkeys([_DESCRIPTION_PATH, DISCOVERY_PATH, FEEDBACK_PATH], "open")

    def include(router: APIRouter, needs: Access) -> None:
        app.include_router(router)
        access.update({route.path: needs for route in router.routes if isinstance(route, APIRoute)})

    include(classify_router(processor, settings.max_posts), "verdicts")
    include(moderations_router(processor, settings), "verdicts")
    include(analyze_router(processor, settings), "verdicts")
    if writer:
        include(feedback_router(writer), "feedback")
    else:
        app.add_route(FEEDBACK_PATH, feedback_with_no_broker, ["POST"])
    app.add_route(DISCOVERY_PATH, discovery)
    _describe_keys(app.openapi(), access, keyed=settings.keys_file is not None)

    @app.exception_handler(RequestValidationError)
    async def wrong_field(request: Request, error: RequestValidationError) -> Response:
        return invalid_request(error).response(request.scope["path"])

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        message = f"{error.detail}; POST to one of {', '.join(path for path in access if access[path] != 'open')}"
        return ApiError(error.status_code, code, message, headers=error.headers).response(request.scope["path"])

    app.add_middleware(Guard, settings=settings, routes=access, full=processor.full)
    return app


def _describe_keys(description: dict[str, Any], access: Mapping[str, Access], keyed: bool) -> None:
    """The guard checks keys before the body is read, so FastAPI's `Security` would only slow each call."""
    description["components"]["securitySchemes"] = _KEYS
    for path, methods in description["paths"].items():
        methods["post"]["security"] = [{name: []} for name in _KEYS if keyed or access[path] == "feedback"]
