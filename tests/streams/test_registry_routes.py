"""Avro and Protobuf through Kafka, while schemas change and the registry comes and goes."""

import json

import pytest

from harness.brokers import until
from tests.support.apicurio import Apicurio
from tests.support.registry import Registry
from tests.support.writers import WRITERS

TEXTS = ["the coach saw that goal", "claim free cash prize", "面条 好吃", "laptop battery"]
POSTS = [{"id": id, "text": TEXTS[id % 4], "by": {"name": f"user{id % 3}"}, "alts": ["pasta"]} for id in range(1, 25)]
RULES = [{"name": "staff", "field": "by.name", "values": ["user0"], "action": "allow"}]


@pytest.mark.parametrize(
    ("delivery", "real"),
    [pytest.param("at_least_once", True, marks=pytest.mark.servers), ("at_least_once", False), ("exactly_once", False)],
    ids=["Apicurio", "at_least_once", "exactly_once"],
)
def test_the_same_posts_get_the_same_verdicts_in_each_format(site, apache_kafka, tmp_path, delivery, real):
    inputs = {format: f"{site.posts}.{format}" for format in ("json", *WRITERS)}
    routes = [
        {"input": topic, "format": format, "text_field": ["text", "alts.*"], "output": site.verdicts}
        for format, topic in inputs.items()
    ]
    for topic in inputs.values():
        site.broker.create(topic, 1)

    def written(posts, **options):
        writers = {format: writer(registry.url, inputs[format], **options) for format, writer in WRITERS.items()}
        return {"json": posts} | {format: list(map(write, posts)) for format, write in writers.items()}

    def send(batch):
        for format, records in batch.items():
            site.broker.send(inputs[format], records)

    with Apicurio(tmp_path) if real else Registry() as registry:
        old, new = written(POSTS[:8]), written(POSTS[8:16], version=2, header=not real)
        behind = written(POSTS[16:])
        worker = site.thread(kafka={"delivery": delivery}, routes=routes, registry={"url": registry.url}, rules=RULES)
        send(old)
        site.broker.read(site.verdicts, 24)
        registry.stop()
        send(new)
        send(behind)
        until(lambda: "schema registry" in worker.get("/readyz")[1] and "does not answer" in worker.get("/readyz")[1])
        assert len(site.broker.read(site.verdicts, 24 + 16)) == 24 + 16  # the JSON route went on
        assert (worker.get("/healthz")[0], worker.get("/readyz")[0], site.broker.read(site.dead_letters)) == (
            200,
            503,
            [],
        )
        registry.start()
        site.broker.send(inputs["avro"], [b"\0\0\0\3\xe7junk", old["avro"][0]["value"][:-3]])
        messages = site.broker.read(site.verdicts, 72)
        letters = site.broker.read(site.dead_letters, 2)
        worker.ready()
    assert [dict(letter.headers())["textsift.reason"] for letter in letters] == [b"unknown_schema", b"corrupt_record"]
    assert {name for message in messages for name, _ in message.headers() or []} == {"trace"}
    by_format = {topic: [] for topic in inputs.values()}
    for verdict in (json.loads(message.value()) for message in messages):
        labels = {name: result["labels"] for name, result in verdict["results"].items()}
        scores = verdict["results"]["spam"]["scores"]
        by_format[verdict["source"]["topic"]].append((verdict["id"], verdict["action"], labels, scores))
    plain, avro, protobuf = by_format.values()
    assert [id for id, *_ in plain] == list(range(1, 25)) and {"allow", "block"} <= {row[1] for row in plain}
    expected = [(*row[:3], pytest.approx(row[3], abs=1e-3)) for row in plain]
    assert avro == expected and protobuf == expected
