"""The formats that need no schema: text, JSON, and JSON behind a Schema Registry's prefix."""

from codecs import BOM_UTF8
from typing import Any

from textsift.messages.dead_letters import MAX_RECORD_BYTES, Rejected
from textsift.messages.formats.framing import SCHEMA_HEADER, refuse_other_framings
from textsift.messages.json_text import MAX_DEPTH, from_json, too_deep, type_name
from textsift.messages.records import Record

_REGISTRY_PREFIX = 5  # a zero byte, then the schema's id


def decode_text(record: Record) -> str:
    return _decoded(record.value or b"")


def decode_json(record: Record) -> dict[str, Any]:
    value = record.value or b""
    if value.startswith((b"\0", b"\3")):
        refuse_other_framings(record)
    return json_object(value)


def decode_registry_json(record: Record) -> dict[str, Any]:
    refuse_other_framings(record)
    value = record.value or b""
    in_header = value[:1] != b"\0" and any(name == SCHEMA_HEADER for name, _ in record.headers)
    return json_object(value if in_header else _after_prefix(value))


def _decoded(value: bytes) -> str:
    if len(value) > MAX_RECORD_BYTES:
        raise Rejected("record_too_large", f"{len(value)} bytes, and the limit is {MAX_RECORD_BYTES}")
    try:
        return value.removeprefix(BOM_UTF8).decode()
    except UnicodeDecodeError as error:
        raise Rejected("invalid_utf8", f"byte {error.start} is not UTF-8") from None


def _holds_json(value: bytes) -> bool:
    return value[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))


def _after_prefix(value: bytes) -> bytes:
    if value[:1] != b"\0":
        raise Rejected("wrong_format", 'no Schema Registry prefix; plain JSON needs format = "json"')
    if not _holds_json(value[_REGISTRY_PREFIX:]):
        raise Rejected(
            "wrong_format", 'Avro or Protobuf follows the Schema Registry prefix; set format = "avro" or "protobuf"'
        )
    return value[_REGISTRY_PREFIX:]


def json_object(value: bytes) -> dict[str, Any]:
    if value[:1] == b"\0" and len(value) > _REGISTRY_PREFIX:
        _after_prefix(value)
        raise Rejected("wrong_format", 'JSON behind a Schema Registry prefix needs format = "registry-json"')
    if value.startswith((b"Obj\x01", b"\xc3\x01")):
        raise Rejected("wrong_format", "the value is Avro with no Schema Registry prefix, which cannot be read")
    text = _decoded(value)
    if too_deep(text):
        raise Rejected("json_too_deep", f"the JSON is nested more than {MAX_DEPTH} deep")
    try:
        fields = from_json(text)
    except ValueError as error:
        raise Rejected("invalid_json", f"not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Rejected("not_an_object", f"the JSON is {type_name(fields)}, not an object")
    return fields
