"""The templates, and what every page is given."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from textsift.console.accounts import Preferences
from textsift.console.cases import verdicts
from textsift.console.web import quoting
from textsift.console.web.access import COOKIE, form_token
from textsift.terminal import percent

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))
_NOTICES = {
    "saved": "Your preferences are saved.",
    "added": "The user is added, and can sign in.",
    "changed": "The change has taken effect.",
    "undone": "The decision is taken back. The platform and the workers are being told.",
    "noted": "Your note is added.",
    "skipped": "Skipped. That case is left to the others for an hour.",
}


def duration(seconds: float) -> str:
    """
    >>> duration(42), duration(600), duration(9000)
    ('42 s', '10 min', '2.5 h')
    """
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("s", 1))
    return f"{round(max(seconds, 0) / size, size > 60):g} {unit}"


def counted(number: float, noun: str = "") -> str:
    """
    >>> counted(1, "post"), counted(1200, "post"), counted(12.4)
    ('1 post', '1,200 posts', '12')
    """
    return f"{number:,.0f} {noun}{'s' * (number != 1)}" if noun else f"{number:,.0f}"


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    return f"{path}?{given}" if given else path


def _scores(verdict: verdicts.Verdict) -> dict[str, list[tuple[str, float]]]:
    found = {name: result["scores"].items() for name, result in verdict["results"].items()}
    return {name: [(label, float(str(x))) for label, x in scores if label != "ham"] for name, scores in found.items()}


def _labels(verdict: verdicts.Verdict) -> list[str]:
    given = [label for result in verdict["results"].values() for label in result["labels"]]
    return verdicts.flagged_labels(verdict) + given


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=quoting.inert,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "duration": duration,
    "counted": counted,
    "percent": percent,
    "moment": lambda at: datetime.fromtimestamp(at, UTC),
    "spoken": lambda label: str(label).replace("_", " "),
    "scores": _scores,
    "labels": _labels,
    "signs": verdicts.signs,
    "flagged": verdicts.flagged_labels,
    "as_displayed": quoting.as_displayed,
}
_TEMPLATES.globals |= {"link": link, "marked": quoting.marked}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    desk, user = request.app.state.desk, getattr(request.state, "user", None)
    common = {
        "user": user,
        "preferences": user.preferences if user else Preferences(),
        "csrf": form_token(request.cookies.get(COOKIE, "")),
        "path": request.url.path,
        "now": desk.now(),
        "troubles": desk.troubles.copy(),
        "notice": _NOTICES.get(request.query_params.get("said", "")),
        "did": None,
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(common | values), status)


def go(path: str, **query: object) -> RedirectResponse:
    return RedirectResponse(link(path, **query), 303)
