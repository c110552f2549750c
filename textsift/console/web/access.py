"""Who is calling. Pages take a session's cookie, and the API takes a token; neither takes the other."""

import secrets
from typing import Annotated

from fastapi import Depends, Path, Request, Response

from textsift.console import accounts
from textsift.console.accounts import User
from textsift.console.desk import Desk
from textsift.console.refusals import Forbidden, Refusal

COOKIE = "textsift_session"
LARGEST_ID = 2**63 - 1

RowId = Annotated[int, Path(ge=1, le=LARGEST_ID)]


class Stranger(Refusal):
    status = 401


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


TheDesk = Annotated[Desk, Depends(_desk)]


def _holder(desk: Desk, secret: str, purpose: accounts.Purpose) -> User | None:
    with desk.database.reading() as db:
        return accounts.holder(db, secret, purpose, desk.now())


def _caller(request: Request, desk: TheDesk) -> User:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (user := _holder(desk, token.strip(), "token")):
        return user
    raise Stranger("Send `Authorization: Bearer TOKEN`, with the token of a user who is not disabled.")


def _visitor(request: Request, desk: TheDesk) -> User:
    if not (user := _holder(desk, request.cookies.get(COOKIE, ""), "session")):
        raise Stranger("Sign in first.")
    request.state.user = user
    return user


Caller = Annotated[User, Depends(_caller)]
Visitor = Annotated[User, Depends(_visitor)]


async def _admin(user: Visitor) -> User:
    if user.role != "admin":
        raise Forbidden("Only an admin can do that.")
    return user


Admin = Annotated[User, Depends(_admin)]


def form_token(cookie: str) -> str:
    """Another site can make a browser send the cookie, but cannot read it, and so cannot work this out."""
    return accounts.digest(f"form:{cookie}")


async def check_form(request: Request) -> None:
    """Every page's POST passes through this, the one that signs in too."""
    if request.method == "POST":
        given, cookie = str((await request.form()).get("csrf", "")), request.cookies.get(COOKIE)
        foreign = request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")
        if foreign or not cookie or not (given.isascii() and secrets.compare_digest(given, form_token(cookie))):
            raise Forbidden("That form is out of date, or came from another site. Load the page again.")


def set_cookie(request: Request, response: Response, value: str) -> Response:
    secure = request.headers.get("x-forwarded-proto", request.url.scheme).startswith("https")
    response.set_cookie(COOKIE, value, httponly=True, samesite="lax", secure=secure)
    return response
