"""The queue, and the case before a moderator."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy import Connection, Row

from textsift.console import accounts
from textsift.console.accounts import Filter, User
from textsift.console.cases import deciding, history, marks, queue, teaching, verdicts, waves
from textsift.console.desk import Desk
from textsift.console.refusals import Missing
from textsift.console.web.access import LARGEST_ID, RowId, TheDesk, Visitor
from textsift.console.web.pages.account import Field
from textsift.console.web.rendering import go, page

router = APIRouter()

Did = Annotated[int | None, Query(ge=1, le=LARGEST_ID)]  # the act that led here, which can be taken back
_AUTHORS_POSTS = 8
_REPEATS_SHOWN = 6


def _onwards(db: Connection, user: User, desk: Desk, wanted: Filter | None = None, **told: object) -> Response:
    case_id = queue.claim(db, user, wanted or user.preferences.filter, desk.now(), desk.settings.claim_seconds)
    return go(f"/cases/{case_id}", **told) if case_id else go("/", dry=1, **told)


def surroundings(db: Connection, desk: Desk, post: Row[Any]) -> dict[str, Any]:
    """What is shown with a post, in its case and in the record."""
    others = history.stored_posts(db, _AUTHORS_POSTS + 1, author=post.author) if post.author else []
    wave = None
    with suppress(Missing):
        wave = waves.find(db, post.wave) if post.wave else None
    suggested = teaching.suggested_labels(db, post)
    if unmarked := bool(marks.lacking(post, suggested)):
        desk.unmarked.append(post.id)
    return {
        "post": post,
        "suggested": suggested,
        "unmarked": unmarked,
        "events": history.events(db, post.id),
        "others": [other for other in others if other.id != post.id][:_AUTHORS_POSTS],
        "wave": wave,
    }


@router.get("/")
def overview(request: Request, user: Visitor, desk: TheDesk, did: Did = None, dry: bool = False) -> Response:
    backlog = desk.backlog()
    with desk.database.reading() as db:
        shown = {
            "held": queue.held(db, user, desk.now()),
            "did": history.undoable(db, did, user.id),
            "mine": history.search(db, 5, moderator=user.name),
        }
    return page(request, "queue.html", backlog=backlog, dry=dry, **shown)


@router.post("/next")
def start(user: Visitor, desk: TheDesk, label: Field = "", channel: Field = "", route: Field = "") -> Response:
    wanted = Filter(label=label, channel=channel.strip(), route=route)
    with desk.database.writing() as db:
        if wanted != user.preferences.filter:
            accounts.prefer(db, user, filter=wanted)
            queue.release(db, user)
        return _onwards(db, user, desk, wanted)


@router.post("/stop")
def stop(user: Visitor, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        queue.release(db, user)
    return go("/")


@router.get("/cases/{case_id}")
def case(request: Request, case_id: RowId, user: Visitor, desk: TheDesk, did: Did = None) -> Response:
    with desk.database.reading() as db:
        found, posts = queue.find(db, case_id), queue.posts_of(db, case_id, _REPEATS_SHOWN)
        if not posts:
            raise Missing(f"Case {case_id} is closed: its text was erased.")
        if found.state != "waiting":
            return go(f"/posts/{posts[0].id}")
        shown: dict[str, Any] = surroundings(db, desk, posts[0]) | {
            "obstacle": queue.obstacle(db, user, found, desk.now()),
            "did": history.undoable(db, did, user.id),
        }
        shown["ticked"] = deciding.labels_of(db, posts[0].decision_id) or shown["suggested"]
        shown["labels"] = list(dict.fromkeys(teaching.known_labels(db) + shown["suggested"] + shown["ticked"]))
    return page(request, "case.html", case=found, repeats=posts[1:], urgent=verdicts.is_urgent(found.rank), **shown)


@router.post("/cases/{case_id}")
def answer(
    case_id: RowId,
    user: Visitor,
    desk: TheDesk,
    step: Annotated[Literal["harmless", "allow", "block", "skip", "note"], Form()],
    labels: Annotated[list[str], Form(default_factory=list)],
    other: Field = "",
    note: Field = "",
) -> Response:
    """One form, so that a note which was typed is kept whichever button is pressed."""
    now = desk.now()
    with desk.database.writing() as db:
        if step == "skip" or step == "note":
            for post in queue.posts_of(db, case_id, 1) if step == "note" or note.strip() else ():
                deciding.add_note(db, user, post.id, note, now)
            if step == "note":
                return go(f"/cases/{case_id}", said="noted")
            queue.skip(db, user, case_id, now)
            return _onwards(db, user, desk, said="skipped")
        given = [] if step == "harmless" else [label for label in [*labels, *other.split(",")] if label.strip()]
        act = deciding.decide(db, user, case_id, "block" if step == "block" else "allow", given, now, note)
        return _onwards(db, user, desk, did=act.id)


@router.post("/acts/{act_id}/take-back")
def take_back(act_id: RowId, user: Visitor, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        act = deciding.take_back(db, user, act_id, desk.now())
        if act.wave:
            return go(f"/waves/{act.wave}", said="undone")
        if not queue.obstacle(db, user, queue.find(db, act.case_id), desk.now()):
            queue.hold(db, user, act.case_id, desk.now() + desk.settings.claim_seconds)
    return go(f"/cases/{act.case_id}", said="undone")
