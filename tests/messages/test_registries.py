"""What registries add to plain schemas: contexts, encryption, and framings of their own."""

import json
import uuid

import pytest

from tests.messages.test_formats import avro, decoding, framed, outcome, record
from tests.support.registry import Registry
from textsift.config.settings import Route
from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.decoders import PLAIN_DECODERS
from textsift.messages.json_text import to_json
from textsift.messages.posts import read_post
from textsift.messages.records import Partition, Record


@pytest.fixture(scope="module")
def server():
    with Registry() as server:
        yield server


@pytest.fixture(scope="module")
def decoders(server):
    with decoding(server.url) as decoders:
        yield decoders


def avro_record(name, *fields):
    return json.dumps({"type": "record", "name": name, "fields": fields})


def test_one_id_means_another_schema_in_each_context():
    with Registry() as server, decoding(server.url) as decoders:
        for registry, topic in ((server, "posts"), (server.contexts.setdefault("eu", Registry()), "reviews")):
            registry.register("author", schema=avro_record("Author", {"name": f"{topic}_by", "type": "string"}))
            references = [{"name": "Author", "subject": "author", "version": 1}]
            schema = avro_record("Post", {"name": topic, "type": "Author"})
            assert registry.register(f"{topic}-value", schema=schema, references=references)["id"] == 2
        for topic in ("posts", "reviews"):
            written = Record(Partition(topic, 0), 0, None, b"\0\0\0\0\2\4hi")
            assert outcome(decoders["avro"], written) == {topic: {f"{topic}_by": "hi"}}


@pytest.mark.parametrize("status", [40403, 403])
def test_a_schema_under_another_subject_than_the_topics_is_found(status):
    with Registry() as server, decoding(server.url) as decoders:
        server.status_with_subject = status
        assert outcome(decoders["avro"], framed(avro(server, ("text", "string")), b"\4hi")) == {"text": "hi"}


TAGGED = {"confluent:tags": ["PII"]}
# By format: its type, a schema in which `secret` has the tag and `by.mail` has none, a payload, and the name of `mail`.
CONTRACTS = {
    "avro": (
        "AVRO",
        avro_record(
            "shop.Post",
            {"name": "text", "type": "string"},
            {"name": "secret", "type": ["null", "string"]} | TAGGED,
            {"name": "by", "type": json.loads(avro_record("Author", {"name": "mail", "type": "string"}))},
        ),
        b"\4hi\2\4Zg\4Zg",
        "shop.Author.mail",
    ),
    "protobuf": (
        "PROTOBUF",
        """syntax = "proto3"; package shop; import "confluent/meta.proto";
        message Post { string text = 1; string secret = 2 [(confluent.field_meta).tags = "PII"]; Author by = 3; }
        message Author { string mail = 1; }""",
        b"\0\n\2hi\x12\2Zg\x1a\4\n\2Zg",
        "**.mail",
    ),
    "registry-json": (
        "JSON",
        json.dumps(
            {
                "properties": {
                    "text": {},
                    "secret": {"oneOf": [{"type": "null"}, TAGGED]},
                    "by": {"$ref": "#/$defs/A"},
                },
                "$defs": {"A": {"properties": {"mail": {"type": "string"}}}},
            }
        ),
        b'{"text": "hi", "secret": "Zg", "by": {"mail": "Zg"}}',
        "$.by.mail",
    ),
}


@pytest.mark.parametrize("format", CONTRACTS)
def test_an_encrypted_field_is_never_taken_for_text(server, decoders, format):
    kind, schema, payload, mail = CONTRACTS[format]

    def written(phase="domainRules", **rule):
        rules = {phase: [{"name": "hide", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT"} | rule]}
        contract = {"ruleSet": rules, "metadata": {"tags": {mail: ["PII"]}}}
        registered = server.register("contract", schema=schema, schemaType=kind, **contract)
        return outcome(decoders[format], framed(registered, payload))

    fields = written(tags=["PII"])
    assert read_post(fields, Route(), [], 1).text == "hi"
    assert json.loads(to_json(fields)) == {"text": "hi", "secret": "Zg", "by": {"mail": "Zg"}}
    for route in [
        Route(text_field=["text", "secret"]),
        Route(text_field="by.mail"),
        Route(text_field="secret.inner", missing_text="skip"),
        Route(only={"secret": "a"}),
    ]:
        with pytest.raises(Rejected, match=r"`(secret|by.mail)` is under the schema's ENCRYPT rule"):
            read_post(fields, route, [], 1)
    for harmless in ({"tags": ["OTHER"]}, {"tags": ["PII"], "disabled": True}, {"type": "CEL_FIELD"}):
        assert read_post(written(**harmless), Route(text_field="secret"), [], 1).text == "Zg"
    with pytest.raises(Rejected, match="`text` is under"):
        read_post(written(), Route(), [], 1)
    assert written("encodingRules", type="ENCRYPT_PAYLOAD") == "encrypted"


@pytest.mark.parametrize("format", ["json", "registry-json", "avro", "protobuf"])
@pytest.mark.parametrize(
    ("written", "named"),
    [
        (record(b"\3\0" + uuid.UUID(int=7).bytes + b'{"text": "hi"}'), "AWS Glue"),
        (record(b"\3\5" + uuid.UUID(int=7).bytes + b"x\x9c"), "AWS Glue"),
        (record(b"\0" + (7).to_bytes(8) + b"\4hi"), "Apicurio"),
        (record(b"\0\0\0\0\1\4hi", [("apicurio.value.globalId", (7).to_bytes(8))]), "Apicurio"),
    ],
)
def test_another_registrys_framing_is_named(decoders, format, written, named):
    for decode in {decoders[format], PLAIN_DECODERS.get(format)} - {None}:
        with pytest.raises(Rejected, match=named):
            decode(written)


def test_apicurios_json_with_its_id_in_a_header_is_plain(decoders):
    written = record(b'{"text": "hi"}', [("apicurio.value.globalId", (7).to_bytes(8))])
    assert decoders["json"](written) == {"text": "hi"}
    with pytest.raises(Rejected, match='format = "json"'):
        decoders["registry-json"](written)
