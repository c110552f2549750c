"""Waves, each of which is decided once."""

from typing import Annotated, get_args

from fastapi import APIRouter, Form, Request, Response

from textsift.console.cases import deciding, quality, teaching, waves
from textsift.console.web.access import TheDesk, Visitor
from textsift.console.web.rendering import go, page

router = APIRouter(prefix="/waves")

DAYS, _LISTED, _SAMPLES = 7, 50, 12


@router.get("")
def listing(request: Request, _: Visitor, desk: TheDesk) -> Response:
    with desk.database.reading() as db:
        found = waves.recent(db, desk.now() - DAYS * quality.DAY, _LISTED)
        listed = [(wave, waves.first_sample(db, wave.id)) for wave in found]
    return page(request, "waves.html", waves=listed, days=DAYS)


@router.get("/{id}")
def wave(request: Request, id: str, user: Visitor, desk: TheDesk) -> Response:
    with desk.database.reading() as db:
        found = waves.find(db, id)
        allowed, blocked = (
            [] if found.act_id else waves.reach(db, id, action, user.id, desk.now())
            for action in get_args(deciding.Ruling)
        )
        shown = {
            "samples": waves.samples(db, id, _SAMPLES),
            "act": found.act_id and deciding.find_act(db, found.act_id),
            "allowed": len(allowed),
            "labels": teaching.known_labels(db),
        }
    return page(request, "wave.html", wave=found, blocked=len(blocked), **shown)


@router.post("/{id}")
def decide(
    id: str,
    user: Visitor,
    desk: TheDesk,
    action: Annotated[deciding.Ruling, Form()],
    labels: Annotated[list[str], Form(default_factory=list)],
) -> Response:
    with desk.database.writing() as db:
        act = waves.decide(db, user, id, action, labels if action == "block" else [], desk.now())
    return go("/", did=act.id)
