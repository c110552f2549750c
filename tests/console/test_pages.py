"""The pages, and who may see them."""

import csv
import io
import re

import pytest
from argon2 import PasswordHasher
from turbohtml import parse

from tests.console.conftest import both_databases
from textsift.admin.learning_state import LearningState, LearningStatus
from textsift.console import accounts
from textsift.console.cases import marks, teaching
from textsift.console.storage.database import DatabaseAway
from textsift.console.streams.learners import note_reported
from textsift.console.streams.selection import RecentPosts
from textsift.console.web.access import COOKIE
from textsift.data.labelling import read_examples
from textsift.data.layout import Layout
from textsift.state.snapshots import Progress

pytestmark = both_databases

HOSTILE = '<script>alert(1)</script><a href="https://x.example">"\'&</a> https://x.example \u202egpj.exe'


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(accounts, "_HASHER", PasswordHasher(1, 8, 1))
    monkeypatch.setattr(accounts, "_decoy", lambda: accounts.hashed("nobody knows this one"))


def sign_in(http, name, password):
    http.cookies.clear()
    token = parse(http.get("/login").text).select_one("[name=csrf]").attrs["value"]
    before = http.cookies[COOKIE]
    answer = http.post("/login", data={"csrf": token, "name": name, "password": password})
    assert (http.cookies[COOKIE] != before) == (answer.status_code == 303)
    return answer


def test_a_stranger_sees_nothing_and_no_form_works_without_its_token(office):
    boss, ann = office.person("boss", "admin"), office.person("ann")
    routes = {(m, re.sub(r"{.*?}", "1", path)) for path, ms in office.http.app.openapi()["paths"].items() for m in ms}
    assert len(routes) > 25
    for method, path in routes - {("get", path) for path in ("/login", "/healthz", "/readyz", "/metrics")}:
        # A session is no token, and a token no session.
        swapped = {"Cookie": f"{COOKIE}={boss.token}", "Authorization": f"Bearer {boss.cookie}"}
        answer = office.http.request(method, path, headers=swapped)
        assert answer.status_code == (401 if path.startswith("/api") else 303 if method == "get" else 403), path
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        if method == "post" and not path.startswith("/api"):
            assert boss.submit(path, csrf="é").status_code == 403, path
        if path.startswith(("/people", "/export")):
            assert (ann.get if method == "get" else ann.submit)(path).status_code == 403, path
    assert ann.submit("/next", channel="x" * 200_000).status_code == 413


def test_the_deciding_words_are_asked_for_ahead_and_marked_once_answered(office):
    ann, bob = office.person("ann"), office.person("bob")
    office.receive(*(office.post(f"p{n}", {"spam": 0.9 - n / 100}, channel=f"c{n // 10}") for n in range(30)))
    page = ann.submit("/next", channel="c2").headers["location"]
    with office.database.reading() as db:
        asked = marks.questions(db, marks.upcoming(db, office.now), "group")
    assert [question.offset for question in asked] == [*range(20, 27), *range(5)]
    assert asked[0].models["spam"].labels == ["spam"] and "data-unmarked" in bob.get(page).text
    assert len(office.desk.unmarked) == 1

    def answered(**changes):
        with office.database.writing() as db:
            marks.store(db, asked[0].model_copy(update={"spans": {"spam": [(4, 8)]}} | changes))
        return ann.get(page).text

    assert "<mark>" not in answered(length=3)
    assert "the <mark>text</mark> of p20" in (shown := answered()) and "data-unmarked" not in shown
    with office.database.reading() as db:
        assert marks.questions(db, marks.upcoming(db, office.now), "group") == asked[1:]


def test_passwords_attempts_and_disabling(office):
    boss, http = office.person("boss", "admin"), office.http
    assert boss.submit("/people", name="ann", role="moderator", password="short").status_code == 422
    assert boss.submit("/people", name="ann", role="moderator", password="a long password").status_code == 303
    assert boss.submit("/people", name="ANN", role="moderator", password="a long password").status_code == 409
    assert [sign_in(http, name, "").status_code for name in ("boss", "nobody")] == [401, 401]
    assert [sign_in(http, "ann", "a guess").status_code for _ in range(6)] == [401] * 5 + [429]
    assert sign_in(http, "ann", "a long password").status_code == 429
    office.now += 901
    answer = sign_in(http, "ann", "a long password")
    assert "HttpOnly" in answer.headers["set-cookie"] and http.get("/").status_code == 200
    boss.submit("/people/password", name="ann", password="another password")
    assert http.get("/").status_code == 303 and sign_in(http, "ann", "another password").status_code == 303
    office.now += accounts.SESSION_SECONDS
    assert http.get("/").status_code == 303

    chief, bob = office.person("chief", "admin"), office.person("bob")
    token = parse(bob.submit("/preferences/tokens").text).select_one(".secret").text
    office.receive(office.post("p1"))
    bob.token = token
    assert bob.claim() and not chief.claim() and token not in chief.reads("/people")
    assert [chief.submit("/people/change", name=n, step="disable").status_code for n in ("chief", "bob")] == [409, 303]
    assert (bob.api("/claim").status_code, bob.get("/").status_code, chief.claim()["id"]) == (401, 303, "p1")
    chief.submit("/people/change", name="bob", step="enable")
    assert bob.api("/claim").status_code == 401


def test_a_post_stays_text_on_every_page(office):
    ann = office.person("ann", "admin")
    causes = [
        {"rule": HOSTILE, "match": "<script>"},
        {"model": "labels", "label": HOSTILE, "score": 0.5, "threshold": 0.2},
    ]
    more = {"because": causes, "context": {"wave": {"id": "w1", "posts": 5, "authors": 5, "flagged": 5}}}
    office.receive(
        *(office.post(HOSTILE, text=f"{HOSTILE} {n}", author=HOSTILE, channel=HOSTILE, more=more) for n in "ab")
    )
    office.receive(office.post("html", text=f"<a href='javascript:alert(1)'>click</a>{HOSTILE}", topic="forum"))
    ann.submit("/cases/1", step="block", labels="spam", note=HOSTILE)
    office.appeal(HOSTILE, HOSTILE)
    ann.submit("/next", label=HOSTILE, channel=HOSTILE)
    pages = ["/", "/cases/2", "/cases/3", "/posts/1", "/waves", "/waves/w1", "/history", "/quality"]
    answers = [*map(ann.get, pages), ann.get("/history", author=HOSTILE), ann.get("/quality", label=HOSTILE)]
    for answer in answers:
        assert answer.status_code == 200 and "\u202e" not in answer.text and "⟨U+202E⟩" in answer.text, answer.url
        page = parse(answer.text)
        assert [script.attrs["src"] for script in page.select("script")] == ["/static/console.js"]
        assert all(re.match("/(?!/)|#", link.attrs["href"]) for link in page.select("[href]"))
    assert "javascript:alert(1)" in ann.reads("/cases/3")


def test_a_case_shows_its_words_its_author_and_a_veil_as_the_moderator_chooses(office):
    ann, bob = office.person("ann"), office.person("bob")
    office.receive(office.post("earlier", action="allow", text="Good morning", author=42))
    office.receive(office.post("unrelated", action="allow", author=7))
    reasons = {"violence": [{"start": 9, "end": 13, "text": "hurt", "weight": 1}]}
    result = {"labels": ["violence"], "scores": {"violence": 0.81}, "model": "a", "reasons": reasons}
    causes = [
        {"model": "labels", "label": "violence", "score": 0.81, "threshold": 0.2},
        {"rule": "names", "match": "sam"},
    ]
    office.receive(
        office.post(
            "p", text="😀 I will hurt Sam, same day", author=42, more={"results": {"labels": result}, "because": causes}
        )
    )
    bob.submit("/preferences", theme="dark", blurred="sexual")
    veiled, plain = (parse(person.get("/cases/1").text) for person in (ann, bob))
    assert [mark.text for mark in veiled.select("details.veil:not([open]) mark")] == ["hurt", "Sam"]
    assert (
        not plain.select(".veil")
        and plain.select('html[data-theme="dark"]')
        and not plain.select("[name=step][data-key]")
    )
    assert all(words in ann.reads("/cases/1") for words in ("urgent", "0.81", "The rule names", "Good morning allowed"))
    assert "Nothing matches" in ann.reads("/history", author="7")


def test_a_sign_of_self_harm_is_urgent_and_is_not_taught_as_its_label(office):
    ann, spam = office.person("ann"), {"model": "spam", "label": "spam", "score": 0.97, "threshold": 0.95}
    faint = {"model": "labels", "label": "self_harm", "score": 0.02, "threshold": 0.01, "never_block": True}
    phrase = {"sign": "self_harm", "match": "text of", "never_block": True}
    office.receive(office.post("other", {"spam": 0.99}))
    office.receive(
        *(office.post(id, more={"because": [spam, sign]}) for id, sign in [("faint", faint), ("phrase", phrase)])
    )
    assert "<mark>text of</mark>" in ann.get("/cases/3").text and "a faint score for self-harm" in ann.reads("/cases/2")
    assert [ann.work()["id"], *ann.drain(label="self_harm"), *ann.drain()] == ["phrase", "faint", "other"]
    assert [piece["model"] for piece in office.sent("feedback")] == ["spam"] * 3


def test_the_history_is_searched_in_pages(office):
    ann, bob = office.person("ann"), office.person("bob")
    office.receive(*(office.post(f"p{n}", text="the same", author=f"u{n % 2}") for n in range(60)), office.post("last"))
    ann.work(), bob.work()

    def found(path="/history", **query):
        page = parse(ann.get(path, **query).text)
        older = [link.attrs["href"] for link in page.select('a[href*="before="]')]
        return [link.text for link in page.select('a[href^="/posts/"] bdi')] + (found(*older) if older else [])

    assert found(moderator="ann") == [f"p{n}" for n in reversed(range(60))] == found()[1:]
    assert (found(moderator="bob"), found(post="p7"), len(found(author="u1"))) == (["last"], ["p7"], 30)


def test_the_memory_of_recent_posts_is_bounded(office):
    recent, sightings = RecentPosts(most_bytes=30_000), [office.post(n, action="allow") for n in range(100)]
    for number, sighting in enumerate(sightings):
        recent.add("chatty" if number % 2 else f"u{number}", sighting)
    assert (recent.take("u0"), recent.take("u98"), recent.take("chatty")) == ([], [sightings[98]], sightings[91::2])


@pytest.mark.parametrize(
    ("flagged", "action", "labels", "taught"),
    [
        ({"spam": 0.6}, "block", None, {"spam": "spam"}),
        ({"hate": 0.6}, "block", None, {"labels": ["hate"]}),
        ({"spam": 0.6}, "block", ["spoiler"], {"spam": "ham", "labels": ["spoiler"]}),
        ({"spam": 0.6}, "block", [], {}),
        ({"self_harm": 0.6}, "allow", ["self_harm"], {"spam": "ham", "labels": ["self_harm"]}),
    ],
)
def test_what_a_decision_teaches(office, flagged, action, labels, taught):
    office.receive(office.post("p", flagged))
    office.person("ann").work(action, labels)
    assert {piece["model"]: piece.get("label", piece.get("labels")) for piece in office.sent("feedback")} == taught


def test_a_model_is_taught_until_the_workers_say_that_it_does_not_learn(office):
    def reported(**learning):
        statuses = {"topic": LearningStatus("topic", "c41d0a9e", Progress(kind="topic"))}
        note_reported(LearningState(Progress(learning=learning), statuses), office.database)
        with office.database.reading() as db:
            return list(teaching.learning(db))

    assert reported() == reported(spam=True, labels=True, topic=True) == ["labels", "spam"]
    assert reported(spam=True, labels=False, topic=True) == ["spam"] and reported(topic=True) == []


def test_exports_are_rows_to_train_on_and_no_cell_is_a_formula(office, tmp_path):
    boss = office.person("boss", "admin")
    given = {
        '=HYPERLINK("x")': ["spam"],
        '你好,\n"world"': [],
        "both": ["spam", "hate"],
        "undone": ["hate"],
        "bare": None,
    }
    for text, labels in given.items():
        office.receive(office.post("-1", text=text), office.post("repeat", text=text))
        act = boss.work("allow" if labels == [] else "block", labels or [])
        if text == "undone":
            boss.take_back(act)
            boss.api(f"/cases/{act['case']}/skip")

    def rows(format, **query):
        (path := tmp_path / f"rows.{format}").write_bytes(boss.get("/export", format=format, **query).content)
        return [(row.text, list(row.labels)) for row in read_examples([path], Layout(), many=True)]

    assert rows("jsonl") == list(given.items())[:3] and rows("csv")[1:] == rows("jsonl")[1:]
    assert [labels for _, labels in rows("csv", model="spam")] == [["spam"], ["ham"], ["spam"]]
    assert [labels for _, labels in rows("jsonl", model="labels")] == [[], [], ["hate"]]
    cells = [cell for row in csv.reader(io.StringIO(boss.get("/export", format="csv").text)) for cell in row]
    assert "'-1" in cells and not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_empty_and_error_states_say_what_to_do(office, monkeypatch):
    assert "add-user" in office.http.get("/login").text
    ann = office.person("ann")
    assert "Nothing is waiting" in ann.reads("/") and "No waves" in ann.reads("/waves")
    assert "No decisions yet" in ann.reads("/history") and "No allowed post has been audited" in ann.reads("/quality")
    assert [ann.get(path).status_code for path in ("/cases/9", "/posts/9", "/waves/9", "/x", "/cases/x")] == [
        404
    ] * 4 + [422]
    office.desk.troubles["intake"] = "the broker is unreachable"
    assert "Go on working" in ann.reads("/") and "unreachable" in office.http.get("/readyz").raise_for_status().text

    def away():
        raise DatabaseAway("it is gone")

    monkeypatch.setattr(office.database, "reading", away)
    assert "database does not answer" in ann.get("/").text
    assert [
        office.http.get("/readyz").status_code,
        ann.api("/claim").status_code,
        office.http.get("/healthz").status_code,
    ] == [503, 503, 200]
