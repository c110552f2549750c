"""Context through each way in, with real workers."""

import json
import os
import signal

import httpx
import pytest

from harness.brokers import free_port, until
from harness.processes import textsift
from textsift import Classifier
from textsift.daemon.pipeline.publisher import Publisher

ROUTE = {"author_field": "by.id", "time_field": "at"}
# Only context or this rule flags anything, so the toy models' scores do not matter.
QUIET = {"policy": [], "rules": [{"name": "rude", "terms": ["loser"], "action": "review"}]}
RAID = [
    {"id": i, "text": f"{'loser' if i % 2 else 'hi'} gifts.example/{i}", "by": {"id": i % 12}, "at": 1.7e9 + i}
    for i in range(24)
]


@pytest.fixture
def site(site):
    site.models = {"spam": site.models["spam"]}
    site.broker.create(site.posts, 2)
    return site


def command(site, *arguments, stdin="", **changes):
    done = textsift(*arguments, "--config", site.config(**changes), stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


def decided(verdicts):
    return {verdict["id"]: (verdict["action"], verdict["because"], verdict["context"]) for verdict in verdicts}


def expected(site, posts):
    return decided(Classifier(config=site.config(route=ROUTE, **QUIET), device="cpu").classify_events(posts))


def test_a_raid_is_announced_decided_undone_and_forgotten(apache_kafka, site):
    port, learning = free_port(), {"corrections": True, "snapshot_seconds": 0.05}
    (keys := site.folder / "keys").write_text("moderator-key\n")
    site.thread(route=ROUTE, learning=learning, api={"port": port, "feedback_keys_file": keys}, **QUIET).ready()
    site.broker.send(site.posts, [{"value": post, "partition": 0} for post in RAID])
    verdicts = decided(site.broker.verdicts(site.verdicts, len(RAID)))
    assert verdicts == expected(site, RAID) and (verdicts[0][0], verdicts[22][0]) == ("allow", "review")
    wave = verdicts[23][2]["wave"]
    records = site.broker.read(site.waves, 2)
    told = [json.loads(record.value()) for record in records]
    assert [(r.key().decode(), each["authors"]) for r, each in zip(records, told, strict=True)] == [
        (wave["id"], 5),
        (wave["id"], 10),
    ]
    assert told[0]["members"] == [{"topic": site.posts, "partition": 0, "offset": i} for i in range(5)]

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:

        def ask(text="gifts.example", author="new", after=30, **fields):
            post = {"text": text, "by": {"id": author}, "at": 1.7e9 + after} | fields
            return client.post("/v1/classify", json={"posts": [post]}).json()["verdicts"][0]

        assert [ask("hi", 3, id="again")["context"]["author"]["posts"] for _ in range(2)] == [3, 3]
        assert "1 learned" in command(site, "feedback", "send", "--wave", wave["id"], "--action", "block", "--id", "f7")
        until(lambda: ask()["action"] == "block")
        assert "undid f7" in command(site, "feedback", "undo", "f7")
        until(lambda: ask()["action"] != "block")
        wrong = client.post("/v1/feedback?key=moderator-key", json={"wave": wave["id"], "action": "ban"})
        assert (wrong.status_code, wrong.json()["error"]["code"]) == (400, "invalid_action")
        sent = client.post(
            "/v1/feedback?key=moderator-key", json={"wave": wave["id"], "action": "block", "id": "over-http"}
        )
        assert sent.status_code == 202
        until(lambda: ask()["action"] == "block")
        site.broker.send(site.posts, [{"value": RAID[0] | {"id": "late"}, "partition": 0}])
        late = decided(site.broker.verdicts(site.verdicts, len(RAID) + 1))["late"]
        assert (late[0], late[1][0]["feedback"]) == ("block", "over-http")
        site.broker.send(site.feedback, [{"wave": wave["id"], "action": "allow", "id": "f8"}])
        until(lambda: [cause.get("feedback") for cause in ask()["because"]] == ["f8"])
        assert "told the running workers" in command(site, "forget", "--author", "3")
        until(lambda: ask("hi", 3)["context"]["author"]["flagged"] == 0)


def test_a_file_is_counted_in_order_and_never_in_the_shared_store(site, valkey):
    rows, context = "".join(json.dumps(post) + "\n" for post in RAID), {"url": valkey.url}
    printed = command(site, "classify", "--route", site.posts, stdin=rows, route=ROUTE, context=context, **QUIET)
    assert decided(map(json.loads, printed.splitlines())) == expected(site, RAID)
    assert valkey.client.keys(f"textsift:{site.group}:*") == []
    off = Classifier(config=site.config(route=ROUTE, context={"enabled": False}), device="cpu")
    assert "context" not in next(off.classify_events(RAID))


def die_before_publishing():
    Publisher.publish = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_and_its_replay_give_the_verdicts_of_a_clean_run(apache_kafka, site, valkey):
    context = {"url": valkey.url, "timeout_seconds": 60}
    settings = {"route": ROUTE, "context": context, "kafka": {"instance_id": "only"}} | QUIET
    site.broker.send(site.posts, [{"value": post, "partition": 0} for post in RAID])
    doomed = site.process(patch=die_before_publishing, **settings)
    until(lambda: not doomed.alive())
    assert valkey.client.exists(f"textsift:{site.group}:authors") and not site.broker.read(site.verdicts)
    site.thread(**settings)
    assert decided(site.broker.verdicts(site.verdicts, len(RAID))) == expected(site, RAID)
    assert "removed 2 posts from the counts" in command(site, "forget", "--author", "3", **settings)


def test_workers_say_that_they_see_a_part_or_have_no_store(apache_kafka, site, caplog):
    away = {"url": f"unix://{site.folder}/no-server"}
    worker = site.thread(route=ROUTE, context=away, **QUIET).ready()
    before = worker.metric("textsift_context_posts_total", outcome="unavailable")
    site.broker.send(site.posts, RAID[:2])
    verdicts = sorted(site.broker.verdicts(site.verdicts, 2), key=lambda verdict: verdict["id"])
    assert [(v["action"], v["context"]) for v in verdicts] == [(a, {"unavailable": True}) for a in ("allow", "review")]
    assert worker.metric("textsift_context_posts_total", outcome="unavailable") == before + 2
    assert "only its part" not in caplog.text
    site.thread()
    until(lambda: "only its part" in caplog.text)
