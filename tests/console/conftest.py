import itertools
import re

import pytest
from fastapi.testclient import TestClient

from harness.consoles import HARMS, verdict
from harness.postgres import INITDB, Postgres
from tests.conftest import need
from textsift.config.settings import ConsoleSettings, Route
from textsift.console import accounts
from textsift.console.cases import arrivals, outbox, teaching
from textsift.console.desk import Desk
from textsift.console.storage.database import Database
from textsift.console.streams.selection import Selection
from textsift.console.streams.sightings import Sighting
from textsift.console.web.access import COOKIE, form_token
from textsift.console.web.app import create_app
from textsift.decision.review import Reviewed
from textsift.messages.formats.decoders import PLAIN_DECODERS
from textsift.messages.json_text import from_json, to_json
from textsift.messages.records import Partition, Record

both_databases = pytest.mark.parametrize("url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(scope="session")
def postgres():
    need(INITDB, "PostgreSQL")
    with Postgres() as server:
        yield server


@pytest.fixture
def url(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        return f"sqlite:///{tmp_path}/console.db"
    return request.getfixturevalue("postgres").new_database()


class Person:
    """A user with a token and a session."""

    def __init__(self, office, name, role):
        with office.database.writing() as db:
            self.user = accounts.add(db, name, role, None)
            self.token, self.cookie = (accounts.issue(db, self.user, kind, office.now) for kind in ("token", "session"))
        self.http = office.http

    def api(self, path, body=None, **query):
        return self.http.post(f"/api{path}", json=body, params=query, headers={"Authorization": f"Bearer {self.token}"})

    def claim(self, **query):
        answer = self.api("/claim", **query)
        assert answer.status_code in (200, 204), answer.text
        return from_json(answer.text) if answer.status_code == 200 else None

    def decide(self, case, action, labels=None, **more):
        return self.api(f"/cases/{case['case']}/decision", {"action": action, "labels": labels} | more)

    def work(self, action="block", labels=None, **query):
        """Decides the next case, and returns it with its act."""
        case = self.claim(**query)
        return case and case | self.decide(case, action, labels).raise_for_status().json()

    def drain(self, **query):
        return [case["id"] for case in iter(lambda: self.work(**query), None)]

    def take_back(self, act):
        return self.api(f"/acts/{act['act']}/take-back")

    def get(self, path, **query):
        return self.http.get(
            path, params=query or None, headers={"Cookie": f"{COOKIE}={self.cookie}", "Accept": "text/html"}
        )

    def submit(self, path, **fields):
        headers = {"Cookie": f"{COOKIE}={self.cookie}", "Accept": "text/html"}
        return self.http.post(path, data={"csrf": form_token(self.cookie)} | fields, headers=headers)

    def reads(self, path, **query):
        """A page's words."""
        page = self.get(path, **query)
        while page.is_redirect:
            page = self.get(page.headers["location"])
        assert page.status_code == 200, page.text
        return " ".join(re.sub(r"<[^>]*>", " ", page.text.partition("<main")[2].partition("</main")[0]).split())


class Office:
    """A console with no Kafka and a clock that tests set. Posts go in by `receive`, and `sent` reads the outbox."""

    def __init__(self, url, http):
        self.now = 1_800_000_000.0
        self.database, self.http = Database(url, lambda: self.now), http
        self.desk = http.app.state.desk = Desk(self.database, ConsoleSettings())
        http.cookies.clear()
        self._offsets = itertools.count()
        self.audit(0)
        with self.database.writing() as db:
            teaching.note_learning(
                db, {"spam": Reviewed(["ham", "spam"], False), "labels": Reviewed(HARMS, True, True)}
            )

    def audit(self, share):
        self._selection = Selection([Route(), Route(input="forum", markup="html")], PLAIN_DECODERS, share)

    def person(self, name, role="moderator"):
        return Person(self, name, role)

    def post(self, id, scores=None, action="review", text=None, topic="posts", more=None, **fields):
        """A post with its verdict. `more` goes into the verdict, and `fields` into the post."""
        offset, stamp = next(self._offsets), int(self.now * 1000)
        scores = scores or ({} if action == "allow" else {"spam": 0.6})
        judged = verdict(id, action, scores, topic, 0, offset) | (more or {})
        sighting = Sighting.of(
            Record(Partition("verdicts", 0), offset, f"key-{offset}".encode(), to_json(judged), (), stamp)
        )
        value = to_json({"id": id, "text": text or f"the text of {id}"} | fields)
        sighting.post = Record(Partition(topic, 0), offset, None, value, (), stamp)
        return sighting

    def receive(self, *sightings):
        chosen = self._selection.choose(sightings, self.now)
        with self.database.writing() as db:
            chosen.store(db, self.now)
            arrivals.open_appeals(db, self.now)

    def appeal(self, id, note):
        with self.database.writing() as db:
            arrivals.store_appeal(db, id, note, self.now)
            arrivals.open_appeals(db, self.now)

    def sent(self, kind):
        """What has entered the outbox since the last call."""
        with self.database.writing() as db:
            outbox.sent(db, rows := outbox.due(db, kind, self.now, 10_000))
        return [from_json(row.value.decode()) for row in rows]


@pytest.fixture(scope="session")
def http():
    with TestClient(create_app(None), follow_redirects=False) as client:
        yield client


@pytest.fixture
def office(url, http):
    office = Office(url, http)
    yield office
    office.database.close()
