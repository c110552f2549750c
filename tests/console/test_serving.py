"""The console's own process, with Kafka."""

import itertools
import json
import subprocess
import sys

import pytest

from harness.brokers import free_port, until
from harness.consoles import Team, verdict
from harness.postgres import INITDB, Postgres
from harness.processes import textsift
from tests.conftest import need
from textsift.console import accounts
from textsift.console.storage.database import Database
from textsift.console.storage.tables import posts


def send(site, texts, first=0, action="review"):
    """Posts, and verdicts with no text, as a worker on default settings writes them."""
    numbers = range(first, first + len(texts))
    site.broker.send(site.posts, [{"id": f"p{n}", "text": texts[n - first], "author": f"u{n}"} for n in numbers])
    judged = [verdict(f"p{n}", action, {"spam": 0.6}, site.posts, 0, n) for n in numbers]
    site.broker.send(site.verdicts, [{"key": f"k{each['id']}", "value": each} for each in judged])


def work(client, count):
    cases = [until(lambda: (answer := client.post("/api/claim")).status_code == 200 and answer.json())]
    client.post(f"/api/cases/{cases[0]['case']}/decision", json={"action": "block"}).raise_for_status()
    return cases + (work(client, count - 1) if count > 1 else [])


def test_killing_the_console_or_the_database_loses_nothing_and_work_goes_on_without_kafka(site, apache_kafka):
    need(INITDB, "PostgreSQL")
    for topic in (site.posts, site.verdicts, site.feedback):
        site.broker.create(topic, 1)
    with Postgres() as postgres:
        team = Team(site, postgres.new_database())
        ann, console = team.moderator("ann"), team.process().ready()
        site.broker.send(site.verdicts, ["no JSON", {"action": "review"}, {"value": None}])
        send(site, ["first", "second", "third"])
        cases = work(ann, 1)
        console.process.kill()
        console.process.wait(30)

        send(site, ["fourth"], first=3)
        console = team.process(
            kafka={"bootstrap": f"127.0.0.1:{free_port()}"}, options={"bootstrap_timeout_ms": 300}
        ).ready()
        cases += work(ann, 2)
        until(lambda: "is unreachable" in console.get("/readyz")[1])
        assert console.metric("textsift_console_unsent_records") >= 4 and console.stop() == 0

        console = team.process().ready()
        postgres.kill()
        send(site, ["fifth"], first=4)
        assert ann.post("/api/claim").status_code == 503
        postgres.start()
        cases += work(ann, 2)
        until(lambda: console.metric("textsift_console_unsent_records") == 0)
        assert ann.post("/api/claim").status_code == 204 and console.stop() == 0
    assert [case["text"] for case in cases] == ["first", "second", "third", "fourth", "fifth"]
    decisions = {json.loads(record.value())["decision"]: record.key() for record in site.broker.read(team.decisions)}
    assert sorted(decisions.values()) == [f"kp{number}".encode() for number in range(5)]
    assert {piece["author"] for piece in site.broker.verdicts(site.feedback)} == {f"u{number}" for number in range(5)}


def test_posts_that_are_far_apart_large_or_gone_and_a_topic_that_is_made_again(site, url, apache_kafka):
    site.broker.create(site.posts, 1)
    site.broker.create(site.verdicts, 1)
    site.broker.create(site.feedback, 1, max_message_bytes=5000)
    site.broker.send(site.posts, [{"id": f"p{n}", "text": f"text {n}" + "!" * 9000 * (n == 3)} for n in range(3000)])
    sources = {"p3": (site.posts, 3), "p2999": (site.posts, 2999), "other": (site.posts, 4), "gone": (site.posts, 9999)}
    judged = [verdict(id, "review", {"spam": 0.6}, topic, 0, offset) for id, (topic, offset) in sources.items()]
    site.broker.send(
        site.verdicts, [*judged, verdict("copy", "review", {"spam": 0.6}, "nowhere", 0, 0) | {"text": "own"}]
    )
    team = Team(site, url)
    ann, console = team.moderator("ann"), team.process().ready()
    assert [case["text"] and case["text"][:9] for case in work(ann, 5)] == ["text 3!!!", "text 2999", None, None, "own"]
    # The first is too large for its topic. It is kept, and holds up no other.
    assert [piece["text"] for piece in site.broker.verdicts(site.feedback, 2)] == ["text 2999", "own"]
    until(lambda: console.metric("textsift_console_unsent_records") == 1)

    console.stop()
    site.broker.delete(site.verdicts)
    until(lambda: site.verdicts not in site.broker.admin().list_topics(timeout=10).topics)
    site.broker.create(site.verdicts, 1)
    site.broker.send(
        site.verdicts, [verdict(f"p{n}", "review", {"spam": 0.6}, site.posts, 0, n) for n in range(10, 17)]
    )
    team.process().ready()
    assert work(ann, 1)[0]["text"] == "text 10"


def test_a_workers_wave_is_blocked_once_and_that_is_taken_back(site, url, apache_kafka):
    site.broker.create(site.posts, 1)
    site.thread(policy=[{"model": "spam", "label": "spam", "review": 0.5}], learning={"snapshot_seconds": 0}).ready()
    team, numbers = Team(site, url), itertools.count()
    ann, console = team.moderator("ann"), team.process().ready()

    def member():
        id = f"p{next(numbers)}"
        site.broker.send(
            site.posts, [{"id": id, "author": id, "text": f"free prize winner claim cash at win.example {id}"}]
        )
        return until(lambda: [verdict for verdict in site.broker.verdicts(site.verdicts) if verdict["id"] == id])[0]

    wave = [member() for _ in range(6)][-1]["context"]["wave"]["id"]
    until(lambda: console.metric("textsift_console_records_total", outcome="read") >= 7)  # with the wave's news
    act = ann.post(f"/api/waves/{wave}/decision", json={"action": "block"}).raise_for_status().json()["act"]
    assert ann.post("/api/claim").status_code == 204
    assert {record["id"] for record in site.broker.verdicts(team.decisions, 6)} == {f"p{n}" for n in range(6)}
    until(lambda: member()["action"] == "block")
    ann.post(f"/api/acts/{act}/take-back").raise_for_status()
    until(lambda: member()["action"] == "review")


def test_a_worker_on_default_settings_is_asked_for_the_deciding_words(site, url, apache_kafka):
    """Also of a label that is flagged under its model's own threshold, and with none of the post on the topic."""
    site.broker.create(site.posts, 1)
    site.broker.create(site.reasons, 1)
    site.broker.send(site.reasons, ["no JSON", {"group": site.group, "topic": 1}, {"value": None}])
    site.thread(policy=[{"model": "spam", "label": "spam", "review": 0}]).ready()
    texts = {"plain": "hello \U0001f600 free prize winner", "faint": "the coach won the match and a prize"}
    site.broker.send(site.posts, [{"id": id, "text": text} for id, text in texts.items()])
    judged = {each["id"]: each for each in site.broker.verdicts(site.verdicts, 2)}
    assert (
        judged["faint"]["results"]["spam"]["labels"] == ["ham"] and "reasons" not in judged["plain"]["results"]["spam"]
    )
    gone = verdict("gone", "review", {"spam": 0.6}, site.posts, 0, 99) | {"text": "a free prize"}
    team = Team(site, url)
    team.process().ready()

    def marked():
        with team.database.reading() as db:
            rows = db.execute(posts.select().where(posts.c.spans.is_not(None)))
            return {row.name: {row.text[a:b] for a, b in row.spans.get("spam", ())} for row in rows}

    site.broker.send(site.verdicts, [gone | {"results": judged["plain"]["results"]}])
    words = until(lambda: {"plain", "faint", "gone"} <= (found := marked()).keys() and found)
    assert words["plain"] and words["plain"] <= {"free", "prize", "winner"}
    assert "prize" in words["faint"] and not words["gone"]
    assert not any(b"prize" in (record.value() or b"") for record in site.broker.read(site.reasons))


def test_users_are_added_from_the_command_line(tmp_path):
    added = textsift("console", "add-user", "ann", "--role", "admin", stdin="a long password\n", cwd=tmp_path)
    assert (added.returncode, added.stdout) == (0, ""), added.stderr
    path = tmp_path / "textsift-console.db"
    assert path.stat().st_mode & 0o777 == 0o600 and b"a long password" not in path.read_bytes()
    token = textsift("console", "add-user", "bot", "--token", "--database", f"sqlite:///{path}").stdout.strip()
    database = Database(f"sqlite:///{path}")
    assert accounts.check_password(database, "ann", "a long password", "").role == "admin"
    with database.reading() as db:
        assert accounts.holder(db, token, "token", 0).name == "bot"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("serve", 2, "no broker is set"),
        ("add-user ann --token --database mysql://a:secret@b/c", 2, "write sqlite:///FILE"),
        ("add-user ann --token --database postgresql://a:secret@127.0.0.1:{closed}/c", 1, "cannot use the database"),
        ("export", 2, "there is no database"),
    ],
)
def test_wrong_usage_is_one_line(arguments, code, cause, tmp_path):
    done = textsift("console", *arguments.format(closed=free_port()).split(), cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (code, 1, [])
    assert cause in done.stderr and "secret" not in done.stderr


def test_it_never_imports_torch():
    program = "import sys, textsift.cli.main, textsift.console.service; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
