"""The API, for a team's own tools."""

from typing import Any

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel

from textsift.console.accounts import Filter
from textsift.console.cases import deciding, history, queue, waves
from textsift.console.cases.deciding import Ruling
from textsift.console.web.access import Caller, RowId, TheDesk
from textsift.messages.json_text import to_json

router = APIRouter(prefix="/api")


class Decision(BaseModel):
    action: Ruling
    labels: list[str] | None = None
    note: str = ""


def _json(value: Any) -> Response:
    """Ids keep all their digits, and a text may hold half a surrogate pair."""
    return Response(to_json(value), media_type="application/json")


@router.post("/claim")
def claim(user: Caller, desk: TheDesk, wanted: Filter = Depends()) -> Response:  # noqa: B008
    with desk.database.writing() as db:
        if not (case_id := queue.claim(db, user, wanted, desk.now(), desk.settings.claim_seconds)):
            return Response(status_code=204)
        case, (post,) = queue.find(db, case_id), queue.posts_of(db, case_id, 1)
        notes = [event.row.note for event in history.events(db, post.id) if event.type == "appeal"]
    answer = {
        "case": case_id,
        "id": post.identity["id"],
        "text": post.text,
        "verdict": post.verdict,
        "posts": case.size,
    }
    return _json(answer | ({"appeal": {"note": notes[-1], "action": post.action}} if notes else {}))


@router.post("/cases/{case_id}/decision")
def decide(case_id: RowId, given: Decision, user: Caller, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        act = deciding.decide(db, user, case_id, given.action, given.labels, desk.now(), given.note)
    return _json({"case": case_id, "act": act.id, "action": act.action, "labels": act.labels})


@router.post("/cases/{case_id}/skip")
def skip(case_id: RowId, user: Caller, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        queue.skip(db, user, case_id, desk.now())
    return _json({"case": case_id})


@router.post("/waves/{wave}/decision")
def decide_wave(wave: str, given: Decision, user: Caller, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        act = waves.decide(db, user, wave, given.action, given.labels or [], desk.now())
    return _json({"wave": act.wave, "act": act.id, "action": act.action, "labels": act.labels})


@router.post("/acts/{act_id}/take-back")
def take_back(act_id: RowId, user: Caller, desk: TheDesk) -> Response:
    with desk.database.writing() as db:
        act = deciding.take_back(db, user, act_id, desk.now())
    return _json({"case": act.case_id} if act.case_id else {"wave": act.wave})
