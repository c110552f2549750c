"""Signing in and out, and a user's own preferences, password and tokens."""

import secrets
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from textsift.console import accounts
from textsift.console.accounts import User
from textsift.console.cases import queue, teaching
from textsift.console.desk import Desk
from textsift.console.refusals import Invalid, Refusal, TooOften
from textsift.console.web.access import COOKIE, TheDesk, Visitor, form_token, set_cookie
from textsift.console.web.rendering import go, page

router = APIRouter()

Field = Annotated[str, Form()]


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _login_page(request: Request, desk: Desk, status: int = 200, problem: str = "", name: str = "") -> Response:
    """The form's token needs a cookie. That one opens no session, and signing in replaces it."""
    cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
    with desk.database.reading() as db:
        nobody = not accounts.everyone(db)
    shown = page(request, "login.html", status, csrf=form_token(cookie), problem=problem, name=name, nobody=nobody)
    return shown if request.cookies.get(COOKIE) else set_cookie(request, shown, cookie)


@router.get("/login")
def login(request: Request, desk: TheDesk) -> Response:
    return _login_page(request, desk)


@router.post("/login")
def sign_in(request: Request, desk: TheDesk, name: Field = "", password: Field = "") -> Response:
    try:
        user = accounts.check_password(desk.database, name.strip(), password, _address(request))
    except TooOften as refusal:
        return _login_page(request, desk, refusal.status, str(refusal), name)
    if not user:
        return _login_page(request, desk, 401, "The name or the password is wrong.", name)
    with desk.database.writing() as db:
        return set_cookie(request, go("/"), accounts.issue(db, user, "session", desk.now()))


@router.post("/logout")
def sign_out(request: Request, user: Visitor, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        accounts.revoke(db, user, accounts.digest(request.cookies[COOKIE]))
        queue.release(db, user)
    return go("/login")


def _preferences_page(request: Request, user: User, desk: Desk, status: int = 200, **shown: str) -> Response:
    with desk.database.reading() as db:
        labels = dict.fromkeys([*accounts.Preferences().blurred, *teaching.known_labels(db), *user.preferences.blurred])
        tokens = accounts.tokens(db, user)
    values = {"token": "", "problem": ""} | shown
    return page(request, "preferences.html", status, labels=labels, tokens=tokens, **values)


@router.get("/preferences")
def preferences(request: Request, user: Visitor, desk: TheDesk) -> Response:
    return _preferences_page(request, user, desk)


@router.post("/preferences")
def prefer(
    user: Visitor,
    desk: TheDesk,
    theme: Annotated[Literal["system", "light", "dark"], Form()],
    blurred: Annotated[list[str], Form(default_factory=list)],
    shortcuts: Annotated[bool, Form()] = False,
) -> Response:
    with desk.database.writing() as db:
        accounts.prefer(db, user, theme=theme, blurred=blurred, shortcuts=shortcuts)
    return go("/preferences", said="saved")


@router.post("/preferences/password")
def change_password(request: Request, user: Visitor, desk: TheDesk, old: Field = "", new: Field = "") -> Response:
    try:
        if not accounts.check_password(desk.database, user.name, old, _address(request)):
            raise Invalid("The present password is wrong.")
        password = accounts.hashed(new)
    except Refusal as refusal:
        return _preferences_page(request, user, desk, refusal.status, problem=str(refusal))
    with desk.database.writing() as db:
        accounts.set_password(db, user, password)
        return set_cookie(request, go("/preferences", said="changed"), accounts.issue(db, user, "session", desk.now()))


@router.post("/preferences/tokens")
def add_token(request: Request, user: Visitor, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        token = accounts.issue(db, user, "token", desk.now())
    return _preferences_page(request, user, desk, token=token)


@router.post("/preferences/revoke")
def revoke_token(user: Visitor, desk: TheDesk, digest: Field) -> Response:
    with desk.database.writing() as db:
        accounts.revoke(db, user, digest)
    return go("/preferences", said="changed")
