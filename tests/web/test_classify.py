"""`/v1/classify`, and what every route shares: batching, failures and stopping."""

import json

import pytest

from harness.brokers import until
from tests.web.conftest import BOTH, SPAM, SPORTS, answer, refusal, request
from textsift import Classifier
from textsift.config.settings import Settings
from textsift.daemon.monitoring import metrics
from textsift.daemon.web.processor import LANE, CallProcessor
from textsift.decision.policy import Policy
from textsift.errors import TextsiftError
from textsift.serving import inference
from textsift.serving.loading import ModelSet
from textsift.serving.registry import ModelRegistry


def posts(*texts):
    return request(json.dumps({"posts": [{"text": text} for text in texts]}).encode())


def test_posts_get_the_verdicts_of_the_classifier(start, bundles):
    texts = [SPAM, SPORTS, BOTH, "", "足球 比赛", "half a pair \ud83d", "goal " * 9000]
    body = json.dumps({"posts": [{"text": text} for text in texts], "explain": True})
    verdicts = start().client.post("/v1/classify", content=body).json()["verdicts"]
    for ours, expected in zip(verdicts, Classifier(bundles).classify(texts, explain=True), strict=True):
        assert list(ours) == list(expected) and "source" not in ours
        assert [ours[key] for key in ("id", "action", "truncated")] == [
            expected[key] for key in ("id", "action", "truncated")
        ]
        for name, result in expected["results"].items():
            assert ours["results"][name]["scores"] == pytest.approx(result["scores"], abs=1e-3)
            assert ours["results"][name]["reasons"].keys() == result["reasons"].keys()
    assert verdicts[0]["action"] != "allow" and verdicts[-1]["truncated"]


def test_an_id_comes_back_with_every_digit_and_a_route_can_let_a_post_choose_its_models(start):
    body = b'{"posts": [{"id": 1700000000.123456789, "text": "goal", "models": ["topic"]}]}'
    assert len(start().client.post("/v1/classify", content=body).json()["verdicts"][0]["results"]) == 3
    response = start(routes=[{"models_field": "models"}]).client.post("/v1/classify", content=body)
    assert b'"id":1700000000.123456789,' in response.content
    assert list(response.json()["verdicts"][0]["results"]) == ["topic"]


def test_a_post_is_judged_as_on_the_route(start):
    routes = [{"input": "a", "models": ["spam"], "text_field": "body"}, {"input": "b", "models": ["topic"]}]
    apis = start(routes=routes[:1]), start(routes=routes, route="b"), start(routes=routes)
    models = [list(api.classify(SPORTS).json()["verdicts"][0]["results"]) for api in apis]
    assert models == [["spam"], ["topic"], ["spam", "labels", "topic"]]


def test_a_condition_sees_the_input_of_the_route_or_none(start, registry):
    rules = [{"name": f"in {name}", "when": f'route == "{name}"', "action": "block"} for name in ("chat", "posts", "")]
    policy = Policy.load(Settings(rules=rules), {name: base.manifest for name, base in registry.bases.items()})
    ruled, routes = ModelRegistry(ModelSet(registry.bases, policy)), [{"input": "chat"}, {"input": "posts"}]
    apis = [start(ruled, routes=routes[:1]), *(start(ruled, routes=routes, route=r) for r in ("chat", "posts", None))]
    verdicts = [api.classify(SPORTS).json()["verdicts"][0] for api in apis]
    matched = [[cause["rule"] for cause in verdict["because"] if "rule" in cause] for verdict in verdicts]
    assert matched == [["in chat"], ["in chat"], ["in posts"], ["in "]]


def test_rules_apply_on_every_route(start, registry):
    rules = [
        {"name": "banned", "terms": ["blue heron"], "action": "block"},
        {"name": "links", "domains": ["bad.example"], "action": "review"},
        {"name": "staff", "field": "author.role", "values": ["staff"], "action": "allow"},
    ]
    policy = Policy.load(Settings(rules=rules), {name: base.manifest for name, base in registry.bases.items()})
    api = start(ModelRegistry(ModelSet(registry.bases, policy)), routes=[{"markup": "html", "models": ["spam"]}])
    banned = f"{SPORTS} Blue <b>Heron</b>"
    sent = [
        {"text": banned},
        {"text": '<a href="https://bad.example">goal</a>'},
        {"text": SPAM, "author": {"role": "staff"}},
    ]
    verdicts = api.client.post("/v1/classify", json={"posts": sent}).json()["verdicts"]
    assert [(v["because"][0]["rule"], v["action"]) for v in verdicts] == [(r["name"], r["action"]) for r in rules]
    results = api.client.post("/v1/moderations", json={"input": [banned, SPORTS]}).json()["results"]
    assert [result["flagged"] for result in results] == [True, False]
    comment = {"comment": {"text": banned}, "requestedAttributes": {"SPAM": {}}}
    assert api.client.post("/v1alpha1/comments:analyze", json=comment).headers["textsift-action"] == "block"


def test_a_wrong_request_is_told_what_and_where(start):
    client = start(max_posts=3, routes=[{"models_field": "models"}]).client
    for body, code, where in [
        (b"", "invalid_json", "not JSON"),
        (b'{"posts": [{"text": "\xff"}]}', "invalid_utf8", "byte 21"),
        (b"[]", "not_an_object", "an array"),
        (b'{"posts": ' + b"[" * 5000, "json_too_deep", "64"),
        (b'{"text": "secret"}', "invalid_request", "`posts`"),
        (b'{"posts": [], "explain": "secret"}', "invalid_request", "`explain`"),
        (b'{"posts": ["secret"]}', "not_an_object", "posts[0]"),
        (b'{"posts": [{"text": "secret"}, {"id": 2}]}', "missing_text", "posts[1]"),
        (b'{"posts": [{"text": "secret", "id": NaN}]}', "invalid_id", "posts[0]"),
        (b'{"posts": [{"text": "secret", "models": ["x"]}]}', "unknown_model", "posts[0]"),
        (b'{"posts": [{}, {}, {}, {}]}', "too_many_posts", "api.max_posts"),
    ]:
        response = client.post("/v1/classify", content=body)
        assert refusal(response) == (400, code)
        assert where in response.json()["error"]["message"] and "secret" not in response.text
    assert refusal(client.get("/v1/classify")) == (405, "method_not_allowed")
    assert refusal(client.post("/moderations")) == (404, "not_found")
    assert refusal(client.post("/v1/feedback", json={"text": "goal", "label": "sports"})) == (501, "no_broker")


@pytest.mark.parametrize(
    "kind", ["application/x-www-form-urlencoded", "text/plain; charset=gbk", "multipart/form-data"]
)
def test_a_body_is_utf_8_json_whatever_its_content_type(start, kind):
    body = '\ufeff{"posts": [{"id": "好", "text": "goal"}]}'.encode()
    response = start().client.post("/v1/classify", content=body, headers={"Content-Type": kind})
    assert response.json()["verdicts"][0]["id"] == "好"


def test_waiting_calls_share_a_batch_and_one_bad_text_fails_only_its_own(start, gate):
    api = start()
    first = api.connect(posts("first"))
    until(lambda: gate.batches)
    others = [api.connect(posts(*texts)) for texts in (["a"], ["b", "poison"], ["c"])]
    until(lambda: round(api.queue.load(LANE) * 8000) == 25 + 21 * 3 + 26)
    gate.set()
    good, bad, other = map(answer, others)
    assert sorted(gate.batches[1]) == ["a", "b", "c", "poison"]
    assert [response.status_code for response in (answer(first), good, other)] == [200] * 3
    assert refusal(bad) == (422, "model_failed") and bad.json()["error"]["param"] == "posts[1]"


def test_the_work_of_a_caller_that_left_is_dropped(start, gate):
    api, left = start(), metrics.API_CALLS.labels("/v1/classify", 499)
    first, before = api.connect(posts("first")), left._value.get()
    until(lambda: gate.batches)
    leaving = api.connect(posts("gone"))
    until(lambda: api.queue.load(LANE) * 8000 > 30)
    leaving.close()
    until(lambda: left._value.get() == before + 1)
    assert api.client.get("/openapi.json").is_success  # and so the server has had its turn to cancel
    gate.set()
    assert answer(first).is_success and api.classify("last").is_success
    assert gate.batches == [["first"], ["last"]]


def test_a_stop_finishes_the_calls_that_are_open_or_arriving(start, gate):
    api, whole = start(), posts(SPORTS)
    arriving, waiting = api.connect(whole[:20]), api.connect(whole)
    until(lambda: gate.batches)
    api.health.stopping.set()

    def refuses():
        try:
            api.connect().close()
        except ConnectionError:
            return True

    until(refuses)
    arriving.sendall(whole[20:])
    gate.set()
    for response in answer(waiting), answer(arriving):
        assert len(response.json()["verdicts"]) == 1 and response.headers["connection"] == "close"


def test_a_dead_device_stops_the_worker(start, monkeypatch):
    def dead(*_):
        raise TextsiftError("the device may be dead")

    monkeypatch.setattr(inference, "isolating", dead)
    api = start()
    assert refusal(api.classify(SPORTS)) == (503, "stopping")
    assert "dead" in api.health.why_unhealthy()


def test_a_fault_of_the_server_quotes_no_post(start, monkeypatch, caplog):
    def broken(self, served, posts, classifications):
        raise KeyError(posts[0].text)

    monkeypatch.setattr(CallProcessor, "decide", broken)
    response = start().classify("secret")
    assert refusal(response) == (500, "internal_error")
    assert "KeyError" in caplog.text and "secret" not in caplog.text + response.text
