"""Searching the record, and exporting it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from textsift.console.cases import deciding, history, queue, teaching
from textsift.console.export import exported
from textsift.console.web.access import LARGEST_ID, Admin, RowId, TheDesk, Visitor
from textsift.console.web.pages.account import Field
from textsift.console.web.pages.work import surroundings
from textsift.console.web.rendering import go, page

router = APIRouter()

_PAGE = 50


@router.get("/history")
def search(
    request: Request,
    _: Visitor,
    desk: TheDesk,
    post: str = "",
    author: str = "",
    moderator: str = "",
    before: Annotated[int | None, Query(ge=1, le=LARGEST_ID)] = None,
) -> Response:
    wanted = {"post": post.strip(), "author": author.strip(), "moderator": moderator.strip()}
    with desk.database.reading() as db:
        found = history.search(db, _PAGE + 1, before=before, **wanted)
        by_post = (wanted["post"] or wanted["author"]) and not (wanted["moderator"] or before)
        stored = history.stored_posts(db, _PAGE, wanted["post"], wanted["author"]) if by_post else []
        models = list(teaching.learning(db))
    undecided = [row for row in stored if not row.moderator]
    older = found[_PAGE - 1].id if len(found) > _PAGE else None
    return page(
        request, "history.html", wanted=wanted, found=found[:_PAGE], undecided=undecided, older=older, models=models
    )


@router.get("/posts/{post_id}")
def post(request: Request, post_id: RowId, _: Visitor, desk: TheDesk) -> Response:
    with desk.database.reading() as db:
        if case_id := queue.waiting_case(db, post_id):
            return go(f"/cases/{case_id}")
        return page(request, "post.html", **surroundings(db, desk, history.find_post(db, post_id)))


@router.post("/posts/{post_id}/notes")
def add_note(post_id: RowId, user: Visitor, desk: TheDesk, note: Field = "") -> Response:
    with desk.database.writing() as db:
        deciding.add_note(db, user, post_id, note, desk.now())
    return go(f"/posts/{post_id}", said="noted")


@router.get("/export")
def export(_: Admin, desk: TheDesk, format: Literal["jsonl", "csv"] = "jsonl", model: str = "") -> Response:
    headers = {"Content-Disposition": f'attachment; filename="decisions.{format}"'}
    kind = "text/csv" if format == "csv" else "application/jsonl"
    return StreamingResponse(exported(desk.database, format, model or None), headers=headers, media_type=kind)
