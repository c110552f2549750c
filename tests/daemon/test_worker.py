"""The worker from Kafka to Kafka."""

import json
import time

import pytest

from harness.brokers import until
from harness.toys import examples
from textsift import Classifier

TEXTS = [example.text for kind in ("spam", "labels") for example in examples(kind, 200, seed=9)]


def test_posts_get_the_verdicts_of_classify_and_everything_is_accounted_for(site, bundles):
    site.broker.create(site.posts)
    posts = [
        {"value": {"id": i if i % 2 else f"p{i}", "text": text}, "key": bytes([255, i % 7]), "headers": {"n": str(i)}}
        for i, text in enumerate(TEXTS)
    ]
    site.broker.send(site.posts, [*posts[:100], b"{cut", {"value": None, "key": b"gone"}, *posts[100:]])
    worker = site.process().ready()
    site.caught_up()

    messages = {int(dict(m.headers())["n"]): m for m in site.broker.read(site.verdicts, len(posts))}
    inputs = {(m.partition(), m.offset()): m for m in site.broker.read(site.posts)}
    expected = Classifier(bundles).classify(TEXTS)
    assert len(site.broker.read(site.verdicts)) == len(posts)
    for i, post in enumerate(posts):
        verdict = json.loads(messages[i].value())
        assert list(verdict) == ["schema", "id", "source", "action", "because", "policy", "truncated", "results"]
        assert (verdict["id"], messages[i].key()) == (post["value"]["id"], post["key"])
        assert json.loads(inputs[verdict["source"]["partition"], verdict["source"]["offset"]].value()) == post["value"]
        assert verdict["action"] == expected[i]["action"]
        for name, result in expected[i]["results"].items():
            assert verdict["results"][name] == result | {"scores": pytest.approx(result["scores"], abs=1e-3)}

    (letter,) = site.broker.read(site.dead_letters, 1)
    assert (letter.value(), dict(letter.headers())["textsift.reason"]) == (b"{cut", b"invalid_json")
    counts = [worker.metric("textsift_records_total", outcome=o) for o in ("verdict", "dead_letter", "skipped")]
    assert counts == [len(posts), 1, 1]
    assert worker.metric("textsift_verdicts_total", action="block") == sum(v["action"] == "block" for v in expected)
    until(lambda: worker.metric("textsift_lag_records") == 0)
    assert worker.get("/healthz") == (200, "ok\n")
    assert worker.stop() == 0
    assert "device: c" in worker.last_words()
    assert not any(text in worker.last_words() for text in TEXTS)


def test_routes_have_their_own_formats_fields_and_models(site):
    nested, plain, other = (f"{site.group}.{name}" for name in ("nested", "plain", "other"))
    for topic in (nested, plain) if site.broker.real else (nested, plain, other):
        site.broker.create(topic)
    routes = [
        {"input": nested, "output": site.verdicts, "text_field": "commit.record.text", "id_field": "commit.cid"},
        {"input": plain, "output": other, "format": "text", "models": ["spam"], "explain": True},
    ]
    routes[0]["models_field"] = "models"
    site.thread(routes=routes).ready()
    post = {"commit": {"cid": "c1", "record": {"text": "the coach saw that goal"}}, "models": ["topic"]}
    site.broker.send(nested, [post])
    site.broker.send(plain, [{"value": "claim free cash prize", "partition": 1}])

    (first,), (second,) = site.broker.verdicts(site.verdicts, 1), site.broker.verdicts(other, 1)
    assert (first["id"], list(first["results"]), first["results"]["topic"]["labels"]) == ("c1", ["topic"], ["sports"])
    assert (second["id"], list(second["results"]), second["action"]) == (f"{plain}:1:0", ["spam"], "block")
    assert second["results"]["spam"]["reasons"]["spam"]


def test_sigterm_in_mid_stream_leaves_no_duplicates_after_a_restart(site, apache_kafka):
    site.broker.create(site.posts)
    site.broker.send(site.posts, [{"id": i, "text": f"{TEXTS[i % 400]} {i}"} for i in range(4000)])
    worker = site.process(worker={"window_tokens": 100})
    site.broker.read(site.verdicts, 50)
    assert worker.stop() == 0
    assert 0 < site.broker.lag(site.group, site.posts) == 4000 - len(site.broker.read(site.verdicts))
    site.thread()
    site.caught_up()
    assert sorted(verdict["id"] for verdict in site.broker.verdicts(site.verdicts)) == list(range(4000))


def test_a_missing_input_topic_means_not_ready_until_it_appears(site, apache_kafka):
    worker = site.thread()
    until(lambda: f"{site.posts} does not exist" in worker.get("/readyz")[1])
    assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
    time.sleep(2.5)  # in which the worker asks for the topic again, and a broker might create it
    assert site.posts not in site.broker.admin().list_topics(timeout=10).topics
    site.broker.create(site.posts)
    site.broker.send(site.posts, [{"text": "goal"}])
    worker.ready()
    assert len(site.broker.verdicts(site.verdicts, 1)) == 1


def test_topics_are_not_created_when_that_is_turned_off(site, apache_kafka):
    worker = site.thread(kafka={"create_topics": False})
    until(lambda: not worker.alive())
    assert site.verdicts in worker.last_words() and "create_topics is false" in worker.last_words()
