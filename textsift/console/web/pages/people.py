"""An admin manages the team."""

import logging
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from textsift.console import accounts
from textsift.console.desk import Desk
from textsift.console.refusals import Conflict, Refusal
from textsift.console.web.access import Admin, TheDesk
from textsift.console.web.pages.account import Field
from textsift.console.web.rendering import go, page

log = logging.getLogger(__name__)

router = APIRouter(prefix="/people")


def _people_page(request: Request, desk: Desk, status: int = 200, **shown: str) -> Response:
    with desk.database.reading() as db:
        people = [(person, len(accounts.tokens(db, person))) for person in accounts.everyone(db)]
    return page(request, "people.html", status, people=people, **{"token": "", "problem": "", "owner": ""} | shown)


@router.get("")
def people(request: Request, _: Admin, desk: TheDesk) -> Response:
    return _people_page(request, desk)


@router.post("")
def add(
    request: Request,
    admin: Admin,
    desk: TheDesk,
    role: Annotated[accounts.Role, Form()],
    name: Field = "",
    password: Field = "",
) -> Response:
    try:
        password_hash = accounts.hashed(password)
        with desk.database.writing() as db:
            user = accounts.add(db, name.strip(), role, password_hash)
    except Refusal as refusal:
        return _people_page(request, desk, refusal.status, problem=str(refusal))
    log.info("%s added the %s %s", admin.name, role, user.name)
    return go("/people", said="added")


@router.post("/password")
def set_password(request: Request, admin: Admin, desk: TheDesk, name: Field, password: Field = "") -> Response:
    try:
        password_hash = accounts.hashed(password)
    except Refusal as refusal:
        return _people_page(request, desk, refusal.status, problem=str(refusal))
    with desk.database.writing() as db:
        accounts.set_password(db, accounts.named(db, name), password_hash)
    log.info("%s set the password of %s", admin.name, name)
    return go("/people", said="changed")


@router.post("/change")
def change(
    request: Request,
    admin: Admin,
    desk: TheDesk,
    name: Field,
    step: Annotated[Literal["disable", "enable", "admin", "moderator", "token", "revoke"], Form()],
) -> Response:
    token = ""
    with desk.database.writing() as db:
        user, own = accounts.named(db, name), accounts.named(db, admin.name)
        if user.id == admin.id or own.disabled or own.role != "admin":  # so that an admin is always left
            raise Conflict("Only another admin can change your account.")
        if step == "token":
            token = accounts.issue(db, user, "token", desk.now())
        elif step == "revoke":
            for row in accounts.tokens(db, user):
                accounts.revoke(db, user, row.digest)
        elif step == "admin" or step == "moderator":
            accounts.change(db, user, step, user.disabled)
        else:
            accounts.change(db, user, user.role, step == "disable")
    log.info("%s changed the account of %s: %s", admin.name, name, step)
    return _people_page(request, desk, token=token, owner=name) if token else go("/people", said="changed")
