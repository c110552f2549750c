"""The work on cases, through the API and on both databases."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import exc, select

from tests.console.conftest import Office, both_databases
from textsift.console.cases import deciding, erasure, queue, waves
from textsift.console.refusals import Conflict
from textsift.console.storage import tables
from textsift.console.storage.database import Database
from textsift.messages.json_text import Numeral

pytestmark = both_databases

FIXTURES = Path(__file__).parents[1] / "fixtures"
DAY = 86_400


def in_wave(posts, flagged=5):
    return {"context": {"wave": {"id": "w1", "posts": posts, "authors": posts, "flagged": flagged}}}


def test_the_most_urgent_case_comes_first_and_filters_narrow_the_queue(office):
    ann = office.person("ann")
    office.receive(
        office.post("old", {"spam": 0.6}),
        office.post("new", {"spam": 0.6}),
        office.post("sure", {"spam": 0.9}),
        office.post("threat", {"violence": 0.3}),
        office.post("crisis", {"spam": 0.99, "self_harm": 0.4}),
        office.post("arena", {"spam": 0.5}, channel="arena"),
        office.post("forum", {"spam": 0.5}, topic="forum"),
        office.post("both", {"spam": 0.55, "hate": 0.3}),
        office.post("blocked", {"spam": 0.99}, "block"),
        office.post("allowed", action="allow"),
    )
    assert ann.drain(label="hate", channel="arena") == []
    assert [ann.drain(channel="arena"), ann.drain(route="forum"), ann.drain(label="hate")] == [
        ["arena"],
        ["forum"],
        ["both"],
    ]
    assert ann.drain() == ["crisis", "threat", "sure", "old", "new"]


def test_a_moderator_holds_a_case_until_it_is_decided_or_the_claim_expires(office):
    ann, bob = office.person("ann"), office.person("bob")
    office.receive(office.post("p1"))
    case = ann.claim()
    assert (case["id"], case["text"], case["verdict"]["action"]) == ("p1", "the text of p1", "review")
    office.receive(office.post("p2", {"violence": 0.9}))
    assert ann.claim() == case and bob.decide(case, "allow").status_code == 409
    assert bob.api(f"/cases/{bob.claim()['case']}/skip").status_code == 200 and bob.claim() is None

    office.now += 601
    assert bob.claim() == case and ann.decide(case, "allow").status_code == 409
    assert [bob.decide(case, action).status_code for action in ("block", "block", "allow")] == [200, 200, 409]
    assert ann.decide(case, "block").status_code == 409 and len(office.sent("decision")) == 1
    assert bob.claim() is None
    office.now += queue.SKIP_SECONDS
    assert bob.claim()["id"] == "p2"
    wrong = [bob.decide({"case": 99}, "block"), bob.decide({"case": 10**30}, "block"), bob.decide({"case": 2}, "ban")]
    assert [answer.status_code for answer in [*wrong, bob.decide({"case": 2}, "block", ["a\0"])]] == [
        404,
        422,
        422,
        422,
    ]


def test_a_decision_reaches_the_platform_and_the_workers_and_can_be_taken_back(office):
    ann, bob, boss = office.person("ann"), office.person("bob"), office.person("boss", "admin")
    office.receive(office.post("p7", {"spam": 0.7}, text="Win a prize", author="u42"))
    act = ann.work("block", ["SPAM", "hate"])
    (decision,), feedback = office.sent("decision"), office.sent("feedback")
    source = {"topic": "posts", "partition": 0, "offset": 0}
    common = {"schema": 1, "id": "p7", "source": source, "queue": "review", "at": "2027-01-15T08:00:00Z"}
    first = {"decision": decision["decision"], "action": "block", "labels": ["spam", "hate"], "was": "review"}
    assert decision == common | first | {"moderator": "ann"}
    about = {"text": "Win a prize", "post": "p7", "author": "u42", "moderator": "ann"}
    assert {piece["model"]: {name: piece[name] for name in piece.keys() - {"id", "model"}} for piece in feedback} == {
        "spam": about | {"label": "spam"},
        "labels": about | {"labels": ["hate"]},
    }

    assert [person.take_back(act).status_code for person in (bob, boss, ann)] == [403, 200, 409]
    (undoing,), (undo,) = office.sent("decision"), office.sent("undo")
    second = {"decision": undoing["decision"], "action": "review", "labels": [], "was": "block", "moderator": "boss"}
    assert undoing == common | second | {"undoes": decision["decision"]} and undoing["decision"] != decision["decision"]
    assert undo["feedback"] == [piece["id"] for piece in feedback]
    for record in (decision, undoing):
        jsonschema.validate(record, json.loads((Path(__file__).parents[2] / "docs/schemas/decision.json").read_text()))

    assert bob.work("allow")["case"] == act["case"]
    again = office.sent("feedback")
    assert [piece.get("label", piece.get("labels")) for piece in again] in (["ham", []], [[], "ham"])
    assert {piece["id"] for piece in again}.isdisjoint(piece["id"] for piece in feedback)
    for change in (tables.decisions.update().values(action="allow"), tables.acts.delete()):
        with pytest.raises(exc.IntegrityError, match="only ever added to"), office.database.writing() as db:
            db.execute(change)


def test_exact_repeats_are_decided_together_and_a_repeated_verdict_counts_once(office, monkeypatch):
    monkeypatch.setattr(queue, "MOST_REPEATS", 3)
    ann, bob = office.person("ann"), office.person("bob")
    first = office.post("a", text="Buy now at a.example")
    office.receive(first, first, office.post("other", {"spam": 0.5}, text="Buy now at b.example"))
    case = ann.claim()
    office.receive(first, *(office.post(id, text="BUY  now at a.example", channel=id) for id in "bcd"))
    assert bob.drain(channel="b") == [] and ann.claim()["posts"] == 3
    act = ann.decide(case, "block").json()
    assert [record["id"] for record in office.sent("decision")] == ["a", "b", "c"] and len(office.sent("feedback")) == 1
    assert bob.drain() == ["d", "other"]
    ann.take_back(act)
    assert bob.claim(channel="c")["posts"] == 3


def test_twenty_moderators_never_decide_a_case_twice(office, url):
    """Each has a connection of its own, as in separate consoles, and also goes for the cases that it does not hold."""
    office.receive(*(office.post(f"p{number}") for number in range(30)))
    others = [Database(url, lambda: office.now) for _ in range(4)]

    def work(person):
        database, decided = others[person.user.id % 4], []
        for case_id in range(person.user.id % 3 + 1, 31, 3):
            with database.writing() as db:
                claimed = queue.claim(db, person.user, person.user.preferences.filter, office.now, 600)
            for target in {claimed, case_id} - {None, *decided}:
                try:
                    with database.writing() as db:
                        decided.append(deciding.decide(db, person.user, target, "block", None, office.now).case_id)
                except Conflict:
                    assert target != claimed
        return decided

    with ThreadPoolExecutor(20) as pool:
        decided = pool.map(work, [office.person(f"m{number}") for number in range(20)])
        assert sorted(case for own in decided for case in own) == list(range(1, 31))
    assert sorted(record["id"] for record in office.sent("decision")) == sorted(f"p{number}" for number in range(30))
    for database in others:
        database.close()


def test_an_appeal_goes_to_another_moderator_with_the_note_and_the_first_decision(office):
    ann, bob = office.person("ann"), office.person("bob")
    office.appeal("7", "it overtook its verdict")
    office.receive(office.post("p1"))
    first = ann.work("block")
    for _ in range(2):
        office.appeal("p1", "It was a joke")
    assert ann.claim() is None and ann.decide({"case": 2}, "allow").status_code == 409
    assert ann.take_back(first).status_code == 409 and "1 appeal cannot be heard" in ann.reads("/")
    case = bob.claim()
    assert case["appeal"] == {"note": "It was a joke", "action": "block"}
    assert "blocked spam by ann" in (shown := bob.reads("/cases/2")) and shown.count("It was a joke") == 1
    bob.take_back(bob.work("allow"))
    assert ann.claim() is None
    changes = [(r["queue"], r["was"], r["action"], r["labels"]) for r in office.sent("decision")[1:]]
    assert changes == [("appeal", "block", "allow", []), ("appeal", "allow", "block", ["spam"])]

    office.receive(office.post(7, {"spam": 0.99}, "block"))
    assert ann.work("allow")["id"] == 7 and office.sent("decision")[0]["was"] == "block"


def test_a_wave_is_decided_once(office):
    ann, bob = office.person("ann"), office.person("bob")
    trusted = {"because": [{"rule": "staff", "match": "yes"}]}
    office.receive(
        office.post("early"),
        office.post("held", {"spam": 0.9}, more=in_wave(5)),
        office.post("waits", more=in_wave(6)),
        office.post("slipped", action="allow", more=in_wave(7)),
        office.post("trusted", action="allow", more=in_wave(8) | trusted),
        office.post("stranger", {"spam": 0.5}),
        office.post("phrase", action="allow", text="I want to kill myself", more=in_wave(8)),
    )
    assert bob.claim()["id"] == "held"
    office.receive(office.post("crisis", {"self_harm": 0.8}, more=in_wave(9)))
    news = in_wave(4)["context"]["wave"] | {
        "indicator": "scam.example",
        "members": [{"topic": "posts", "partition": 0, "offset": 0}],
    }
    with office.database.writing() as db:
        waves.note(db, waves.WaveNews.read(news), office.now)
    assert "9 posts by 9 authors" in ann.reads("/waves") and "scam.example" in bob.reads("/cases/2")
    assert "the text of slipped" in (shown := ann.reads("/waves/w1")) and "blocks 3 stored posts" in shown

    act = ann.api("/waves/w1/decision", {"action": "block", "labels": ["spam"]}).json()
    assert bob.api("/waves/w1/decision", {"action": "allow"}).status_code == 409
    office.receive(office.post("late", more=in_wave(10)))
    decided = office.sent("decision")
    assert [(r["id"], r["queue"], r["wave"]) for r in decided] == [
        (id, "wave", "w1") for id in ("early", "waits", "slipped", "late")
    ]
    assert [(piece["wave"], piece["action"], piece["moderator"]) for piece in office.sent("feedback")] == [
        ("w1", "block", "ann")
    ]
    assert ann.drain() == ["crisis", "stranger"] and "ann blocked it" in ann.reads("/waves/w1")

    office.sent("decision")
    assert ann.take_back(act).status_code == 200 and len(office.sent("undo")) == 1
    assert {r["id"]: r["action"] for r in office.sent("decision")} == {r["id"]: r["was"] for r in decided}
    office.receive(office.post("hateful", {"hate": 0.6}, more=in_wave(11)))
    assert ann.api("/waves/w1/decision", {"action": "allow"}).status_code == 200
    assert [record["id"] for record in office.sent("decision")] == ["early", "waits", "late"]


def test_the_audit_is_unmarked_and_gives_precision_and_misses(office):
    ann = office.person("ann")
    office.audit(0.1)
    office.receive(*(office.post(f"a{number}", action="allow") for number in range(100)))
    office.audit(1)
    office.receive(office.post("b", {"spam": 0.99}, "block"), *(office.post(f"r{number}") for number in range(4)))
    drawn = 0
    while case := ann.claim():
        assert not {"audit", "allowed", "blocked"} & set(ann.reads(f"/cases/{case['case']}").lower().split())
        assert "audit" not in json.dumps(case)
        drawn += case["id"].startswith("a")
        labels = (
            ["hate"]
            if case["id"].startswith("a") and drawn == 1
            else ["spam"] * (case["id"] in ("b", "r0", "r1", "r2"))
        )
        act = ann.decide(case, "block" if labels else "allow", labels).json()
    ann.take_back(act)
    ann.work(act["action"], act["labels"])
    assert 4 <= drawn <= 18 and {r["queue"] for r in office.sent("decision") if r["id"][0] in "ab"} == {"audit"}

    lines = office.http.get("/metrics").text.splitlines()
    metrics = {
        name.removeprefix("textsift_console_"): value for name, _, value in (line.rpartition(" ") for line in lines)
    }
    precision = [
        float(metrics[f'precision_ratio{{action="review",bound="{b}",label="spam"}}'])
        for b in ("estimate", "low", "high")
    ]
    assert precision == pytest.approx([0.75, 0.194, 0.994], abs=0.001)  # Clopper and Pearson's, for 3 of 4
    assert float(metrics['precision_ratio{action="block",bound="estimate",label="spam"}']) == 1
    assert float(metrics['missed_posts{bound="estimate",label="hate"}']) == pytest.approx(100 / drawn)
    assert "75% (19% to 99%)" in ann.reads("/quality", label="spam", span="quarter")
    office.receive(office.post("waits"))
    office.now += 90
    assert "textsift_console_oldest_case_seconds 90.0" in office.http.get("/metrics").text


def test_odd_ids_and_texts_come_back_as_they_were(office):
    ann, text = office.person("ann"), "a\0b \ud83d \u202e" + "long " * 50_000
    ids = [0, Numeral("1700000000.123456789"), 2**70, "\0\ud800", "汉" * 5000]
    office.receive(*(office.post(id, text=f"{n} {text}", author=id, channel=id) for n, id in enumerate(ids)))
    cases = list(iter(ann.work, None))
    assert [case["id"] for case in cases] == [record["id"] for record in office.sent("decision")] == ids
    assert [case["text"] for case in cases] == [f"{n} {text}" for n in range(len(ids))]
    assert "⟨U+D83D⟩" in ann.reads("/history", post=ids[-1]) and "⟨U+0000⟩" in ann.reads("/posts/4")


def holds(office, words):
    """Whether any row has them, or for SQLite any byte of its files."""
    with office.database.reading() as db:
        if db.dialect.name == "sqlite":
            path = Path(db.engine.url.database)
            return any(words.encode() in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
        return any(words in repr(db.execute(select(table)).all()) for table in tables.metadata.tables.values())


def test_forgetting_and_expiry_erase_the_text_and_keep_the_record(office):
    ann = office.person("ann")
    quoting = {"because": [{"rule": "names", "match": "zebra"}], "post": {"title": "zebra"}}
    office.receive(office.post("before", action="allow", text="zebra one", author="u-zebra"))
    office.receive(office.post("decided", text="zebra two", author="u-zebra", more=quoting))
    act = ann.decide(ann.claim(), "block", ["spam"], note="says zebra").json()
    office.appeal("decided", "my zebra")
    on_its_way = office.post("late", text="zebra three", author="u-zebra")
    office.receive(office.post("mine", text="a copy", author="u-zebra"), office.post("theirs", text="a copy"))
    office.receive(
        office.post("by-id", text="okapi"), office.post("by-text", {"spam": 0.99}, "block", text="A  Quagga")
    )
    assert all(holds(office, words) for words in ("zebra", "okapi", "Quagga"))

    office.now += 1
    assert erasure.forget(office.database, author="u-zebra") == {
        "posts": 3,
        "notes": 1,
        "appeals": 1,
        "unsent feedback": 1,
    }
    assert (
        erasure.forget(office.database, post="by-id")
        == erasure.forget(office.database, text="a quagga")
        == {"posts": 1}
    )
    office.receive(on_its_way)
    assert not any(holds(office, words) for words in ("zebra", "okapi", "Quagga"))
    assert "erased on request" in (shown := ann.reads("/history", post="decided")) and "blocked spam by ann" in shown
    assert ann.take_back(act).status_code == 409 and ann.drain() == ["theirs"] and len(office.sent("decision")) == 2

    office.now += 10 * DAY
    office.receive(office.post("young", text="a tapir", author="u-zebra"))
    erasure.expire(office.database, office.now - DAY)
    assert not holds(office, "a copy") and ann.claim()["text"] == "a tapir"


@pytest.mark.parametrize("schema", [1, 2])
def test_every_schema_opens_whole_and_the_migrations_lead_to_todays_tables(url, http, schema):
    dialect, fixture = url.partition(":")[0], FIXTURES / f"console-{schema}"
    if dialect == "sqlite":
        from sqlite3 import connect

        with connect(url.removeprefix("sqlite:///")) as raw:
            raw.executescript((fixture / "sqlite.sql").read_text(encoding="utf-8"))
    else:
        from psycopg import connect

        with connect(url) as raw:
            raw.execute((fixture / "postgresql.sql").read_text(encoding="utf-8"))
    raw.close()
    office = Office(url, http)
    with office.database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []
        spans = db.scalar(select(tables.posts.c.spans).where(tables.posts.c.id == 1))
        assert spans == (None if schema == 1 else {"spam": [[4, 8]]})
    old, new = office.person("old"), office.person("new")
    old.token = (fixture / f"{dialect}.token").read_text().strip()
    assert [record["id"] for record in office.sent("decision")] == ["decided", "member"]
    assert (
        "blocked spam by ann" in (shown := new.reads("/cases/1"))
        and "A known scam" in shown
        and "Please look again" in shown
    )
    assert old.drain() == ["waiting"] and new.drain() == ["decided"]
    assert old.take_back({"act": 2}).status_code == 200 and new.claim()["text"] == "在家刷单日赚五百"
    office.database.close()
