"""The API in a whole worker: beside the stream, with no broker, and in several processes."""

import json
import socket
from pathlib import Path

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from harness.brokers import free_port, until
from harness.toys import PETS, examples
from harness.workers import WorkerProcess
from tests.web.conftest import answer, refusal, request

MODERATOR = {"Authorization": "Bearer moderator-key"}


@pytest.fixture
def beside_the_stream(site, tmp_path):
    (tmp_path / "keys").write_text("moderator-key")
    site.broker.create(site.posts)
    api = {"port": free_port(), "feedback_keys_file": str(tmp_path / "keys")}
    worker = site.thread(api=api, learning={"snapshot_seconds": 0.1}).ready()
    with httpx.Client(base_url=f"http://127.0.0.1:{api['port']}", timeout=60, trust_env=False) as client:
        yield worker, client


def test_a_text_gets_the_same_verdict_as_over_kafka_also_after_feedback(site, apache_kafka, beside_the_stream):
    worker, client = beside_the_stream
    pets = " ".join(PETS[:4])
    scam, dish = "today we saw that again, so wire the deposit", "pasta recipe garlic oven today"
    texts = [pets, scam, dish, *(example.text for kind in ("spam", "labels") for example in examples(kind, 15, seed=4))]

    def compared(turn):
        posts = [{"id": f"{turn}-{number}", "text": text} for number, text in enumerate(texts)]
        site.broker.send(site.posts, posts)
        streamed = {
            v["id"]: v for m in site.broker.read(site.verdicts, turn * len(posts)) for v in [json.loads(m.value())]
        }
        verdicts = client.post("/v1/classify", json={"posts": posts}).json()["verdicts"]
        assert verdicts == [{k: v for k, v in streamed[post["id"]].items() if k != "source"} for post in posts]
        return [verdict["results"] for verdict in verdicts]

    before = compared(1)
    feedback = {"text": pets, "label": "pets"}
    assert refusal(client.post("/v1/feedback", json=feedback)) == (401, "invalid_api_key")
    assert refusal(client.post("/v1/feedback?key=shop-key", json=feedback)) == (403, "invalid_api_key")
    assert refusal(client.post("/v1/feedback", json={"text": pets}, headers=MODERATOR)) == (400, "invalid_label")
    sent = [feedback | {"text": " ".join(PETS[n : n + 4])} for n in range(6)]
    for each in sent:
        response = client.post("/v1/feedback", json=each, headers=MODERATOR)
        assert (response.status_code, response.json()) == (202, {"model": "topic"})
    assert [json.loads(message.value()) for message in site.broker.read(site.feedback)] == sent
    until(lambda: worker.metric("textsift_snapshot_updates", model="topic") == len(sent))
    after = compared(2)
    assert after[0]["topic"]["labels"] == ["pets"] and after[0]["topic"]["model"] != before[0]["topic"]["model"]
    slip = {"model": "spam", "text": scam, "label": "spma"}
    assert refusal(client.post("/v1/feedback", json=slip, headers=MODERATOR)) == (400, "invalid_label")
    for each in slip | {"label": "spam"}, {"model": "labels", "text": dish, "labels": []}:
        assert client.post("/v1/feedback", json=each, headers=MODERATOR).json() == {"model": each["model"]}
    until(lambda: all(worker.metric("textsift_snapshot_updates", model=name) == 1 for name in ("spam", "labels")))
    corrected = compared(3)
    assert [(results[1]["spam"]["labels"], results[2]["labels"]["labels"]) for results in (before, corrected)] == [
        (["ham"], ["food"]),
        (["spam"], []),
    ]
    assert worker.metric("textsift_api_calls_total", route="/v1/feedback", status="202") >= len(sent)


def test_generated_requests_get_no_server_error_and_answers_fit_the_description(apache_kafka, beside_the_stream):
    schema = schemathesis.openapi.from_url(str(beside_the_stream[1].base_url.join("/openapi.json")))
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 4
    for operation in operations:

        @settings(max_examples=12, suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy())
        def call(case):
            checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
            case.call_and_validate(headers=MODERATOR, checks=checks, timeout=60)

        call()


def test_serve_needs_no_broker_shares_one_port_and_finishes_its_calls(tmp_path):
    port, bundle = free_port(), Path(__file__).parents[1] / "fixtures/bundles-1/paper-labels"  # quick to load
    values = {"http": {"port": free_port()}, "models": {"labels": str(bundle)}, "learning": {"corrections": True}}
    worker = WorkerProcess(values, tmp_path, ["serve", "--api-port", port, "--workers", 2], fresh=False)
    try:
        worker.ready()
        connections = [socket.create_connection(("127.0.0.1", port), 60) for _ in range(20)]
        for connection in connections:
            connection.sendall(request())
            assert answer(connection).is_success
        assert "leave out what the workers have learned" in worker.last_words()
        assert worker.last_words().count(f"API at http://127.0.0.1:{port}") == 2
        until(lambda: worker.metric("textsift_api_calls_total", route="/v1/classify", status="200") == 20)
        for connection in connections:
            connection.sendall(request()[:-1])
        worker.process.terminate()
        until(lambda: worker.get("/readyz")[0] == 503)
        for connection in connections:
            with connection:
                connection.sendall(b"}")
                assert answer(connection).is_success
        assert worker.process.wait(30) == 0
    finally:
        worker.stop()
    assert "Traceback" not in worker.last_words() and "ERROR" not in worker.last_words()
