"""Avro and Protobuf, against a registry on loopback."""

import json
import shutil
import ssl
import subprocess
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.brokers import until
from tests.conftest import need
from tests.support.registry import Registry
from tests.support.writers import AUTHOR_PROTO, POST_PROTO, WRITERS
from textsift.config.settings import RegistrySettings, Route
from textsift.messages.dead_letters import Rejected, TryLater
from textsift.messages.formats import schema_cache
from textsift.messages.formats.decoders import decoders_for
from textsift.messages.formats.protobuf import ProtobufReader
from textsift.messages.formats.registry_client import RegistryAway, RegistryClient, Schema
from textsift.messages.posts import read_post
from textsift.messages.records import Partition, Record
from textsift.messages.verdicts import Verdict, verdict_records

POST = {"id": 2**60 + 1, "text": "你好 goal", "by": {"name": "sam"}, "alts": ["a cat"]}


def record(value, headers=()):
    return Record(Partition("posts", 0), 0, None, value, headers)


def framed(schema, payload):
    return record(b"\0" + schema["id"].to_bytes(4) + payload)


@contextmanager
def decoding(url):
    with decoders_for([Route(format="avro")], RegistrySettings(url=url)) as decoders:
        yield decoders


def outcome(decode, record):
    """Waits, as the worker would, for a schema that is slow to come."""
    try:
        try:
            return decode(record)
        except TryLater as later:
            assert later.ready.wait(120)
            return decode(record)
    except Rejected as rejection:
        return rejection.reason


@pytest.fixture(scope="module")
def server():
    with Registry() as server:
        yield server


@pytest.fixture(scope="module")
def decoders(server):
    with decoding(server.url) as decoders:
        yield decoders


@pytest.mark.parametrize("header", [False, True], ids=["prefix", "header"])
@pytest.mark.parametrize("format", WRITERS)
def test_what_confluents_serializers_write_is_read(server, decoders, format, header):
    written = record(**WRITERS[format](server.url, format, header=header)(POST))
    assert outcome(decoders[format], written) == POST
    asked = len(server.asked)
    assert decoders[format](written) == POST and len(server.asked) == asked
    post = read_post(POST, Route(), [], 1)
    (verdict,) = verdict_records(written, post, Verdict("allow", False, {}), Route())
    assert len(written.headers) == 1 + header and verdict.headers == [("trace", b"1")]


def test_proto_text_is_read_with_its_references_and_built_in_imports(server, decoders):
    server.register("author.proto", schema=AUTHOR_PROTO, schemaType="PROTOBUF")
    extra = 'map<string, int32> counts = 5 [(confluent.field_meta).doc = "a"]; enum K { A = 0; } K kind = 6;'
    schema = server.register(
        "text",
        schema=POST_PROTO % extra + 'import "confluent/meta.proto";',
        schemaType="PROTOBUF",
        references=[{"name": "shop/author.proto", "subject": "author.proto", "version": 1}],
    )
    post = outcome(
        decoders["protobuf"], framed(schema, b"\x04\x02\x02" + b"\x12\x04\x0a\x02hi\x2a\x05\x0a\x01a\x10\x03")
    )
    assert post == {"id": 0, "text": "hi", "alts": [], "counts": {"a": 3}, "kind": "A"}
    assert outcome(decoders["protobuf"], framed(schema, b"\0\x08\x07")) == {"n": 7}
    assert outcome(decoders["protobuf"], framed(schema, b"\x02\x0a")) == "corrupt_record"


def avro(server, *fields):
    fields = [{"name": name, "type": type} for name, type in fields]
    return server.register("odd", schema=json.dumps({"type": "record", "name": "R", "fields": fields}))


def test_logical_types_and_bytes_are_copied_as_json(server, decoders):
    at = {"type": "long", "logicalType": "timestamp-millis"}
    written = framed(
        avro(server, ("text", "string"), ("at", at), ("raw", "bytes")), b"\x02a" + b"\xfe" * 8 + b"\1\x02\xff"
    )
    route = Route(copy_fields=["at", "raw"])
    post = read_post(outcome(decoders["avro"], written), route, [], 1)
    (verdict,) = verdict_records(written, post, Verdict("allow", False, {}), route)
    assert json.loads(verdict.value)["post"] == {"at": post.fields["at"], "raw": "/w=="} and post.fields["at"] > 2**50


def test_an_id_of_bytes_is_base64_and_protobufs_defaults_count(server, decoders):
    text = 'message P { optional bytes id = 1; optional string text = 2; optional string kind = 3 [default = "post"]; }'
    schema = server.register("two", schema='syntax = "proto2"; ' + text, schemaType="PROTOBUF")
    route = Route(format="protobuf", only={"kind": "post"})
    events = [outcome(decoders["protobuf"], framed(schema, b"\0\x12\1a" + id)) for id in (b"\n\1\xff", b"\n\0", b"")]
    assert [read_post(event, route, [], "p:0:0").id for event in events] == ["/w==", "p:0:0", "p:0:0"]


def test_a_record_that_can_never_be_read_is_rejected(server, decoders):
    text, chain = avro(server, ("text", "string")), avro(server, ("next", ["null", "R"]))
    nulls = avro(server, ("none", {"type": "array", "items": "null"}))
    records = [
        (framed({"id": 999}, b""), "unknown_schema"),
        (framed({"id": 2**32 - 1}, b""), "unknown_schema"),
        (framed(server.register("wrong", schema="{"), b""), "unknown_schema"),
        (framed(server.register("json", schema="{}", schemaType="JSON"), b"{}"), "wrong_format"),
        (record(b'{"text": "hi"}'), "wrong_format"),
        (record(b"\x04hi", [("__value_schema_id", b"\1short")]), "wrong_format"),
        (framed(text, b"\x08hi"), "corrupt_record"),
        (framed(text, b"\x02hi"), "corrupt_record"),
        (framed(text, b"\x02\xff"), "corrupt_record"),
        (framed(text, b"\xff" * 1_000_000), "corrupt_record"),
        (framed(chain, b"\x02" * 1_000_000), "corrupt_record"),
        (framed(nulls, b"\xfe" * 8 + b"\x01"), "record_too_large"),
        (framed(server.register("bare", schema='"string"'), b"\x04hi"), "not_an_object"),
    ]
    assert [outcome(decoders["avro"], record) for record, _ in records] == [reason for _, reason in records]


@pytest.fixture(scope="module", params=WRITERS)
def sound(request, server, decoders):
    return decoders[request.param], WRITERS[request.param](server.url, request.param)(POST)["value"]


@settings(max_examples=300)
@given(place=st.integers(5, 45), cut=st.integers(0, 50), junk=st.binary(max_size=12))
def test_any_damage_costs_one_record(sound, place, cut, junk):
    decode, value = sound
    damaged = outcome(decode, record(value[:place] + junk + value[place + cut :]))
    assert isinstance(damaged, dict) or damaged in ("corrupt_record", "record_too_large")
    assert decode(record(value)) == POST


@pytest.mark.parametrize(("status", "cause"), [(None, "does not answer"), (500, "500"), (401, "refuses"), (404, "404")])
def test_a_registry_that_gives_no_answer_rejects_nothing(status, cause, monkeypatch):
    monkeypatch.setattr(schema_cache, "_WAIT_SECONDS", 0)
    server = Registry()
    written, server.status = framed(avro(server, ("text", "string")), b"\x04hi"), status
    with decoding(server.url) as decoders:
        if status:
            server.start()
        with pytest.raises(TryLater) as later:
            decoders["avro"](written)
        until(lambda: cause in later.value.cause())
        server.stop()
        server.status = None
        with server:
            assert later.value.ready.wait(60) and decoders["avro"](written) == {"text": "hi"}


def test_tls_and_basic_authentication(tmp_path):
    need(shutil.which("openssl"), "openssl")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out ca.pem"
    subprocess.run(["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    (tmp_path / "password").write_text("s3cret\n")
    good = {"username": "worker", "password_file": tmp_path / "password", "ca_file": tmp_path / "ca.pem"}
    with Registry(b"worker:s3cret", tls) as server:
        with RegistryClient(RegistrySettings(url=server.url, **good)) as client:
            client.check()
            assert client.schema(avro(server)["id"]).type == "AVRO"
        for wrong, cause in [({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"), ({"username": "other"}, "refuses")]:
            client = RegistryClient(RegistrySettings(url=server.url, **good | wrong))
            with client, pytest.raises(RegistryAway, match=cause):
                client.check()


@pytest.mark.parametrize("name", ["DESCRIPTOR", "HasField", "ListFields", "__class__"])
def test_a_protobuf_field_may_have_the_name_of_a_python_attribute(name):
    text = f'syntax = "proto3"; message P {{ string {name} = 1; optional P inner = 2; }}'
    read = ProtobufReader(Schema("PROTOBUF", text, {}))
    assert read(b"\0\n\2hi\x12\0") == {name: "hi", "inner": {name: ""}}
