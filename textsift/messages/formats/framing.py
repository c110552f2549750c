"""How a record names its schema, in the Schema Registry's wire format."""

import uuid

from textsift.messages.dead_letters import MAX_RECORD_BYTES, Rejected
from textsift.messages.records import Record

SCHEMA_HEADER = "__value_schema_id"
MOST_VALUES = 200_000  # in one record; a few bytes can stand for any number of empty ones

_GLUE = (b"\3\0", b"\3\5")  # its version, then no compression or zlib
_APICURIO = bytes(6)  # a zero, then the start of an id of eight bytes

SchemaId = int | uuid.UUID


def refuse_other_framings(record: Record) -> None:
    """Names the framings of other registries."""
    value, names = record.value or b"", [name for name, _ in record.headers]
    if SCHEMA_HEADER in names:  # the value then has no prefix, and may begin with any bytes
        return
    in_header = any(name.startswith("apicurio.value.") for name in names)
    if value.startswith(_GLUE) and not in_header:
        raise Rejected("wrong_format", "the value has AWS Glue's framing; write it in Confluent's, or as plain JSON")
    if in_header and value.lstrip().startswith(b'{"'):
        raise Rejected("wrong_format", 'Apicurio wrote the value as plain JSON, which needs format = "json"')
    if in_header or value.startswith(_APICURIO):
        raise Rejected(
            "wrong_format",
            "the value has Apicurio's own framing; write it with Confluent's serializers, which Apicurio serves too",
        )


def unframed(record: Record) -> tuple[SchemaId, bytes]:
    """The schema's id, from the header or else from the value's prefix, and all that follows it.

    Protobuf's message indexes follow the id in either place, and so begin what is returned.

    >>> unframed(Record(("posts", 0), 0, None, b"\\0\\0\\0\\0\\x07\\x04hi"))
    (7, b'\\x04hi')
    """
    value = record.value or b""
    if len(value) > MAX_RECORD_BYTES:
        raise Rejected("record_too_large", f"{len(value)} bytes, and the limit is {MAX_RECORD_BYTES}")
    refuse_other_framings(record)
    header = dict(record.headers).get(SCHEMA_HEADER)
    framed = header or value
    if framed[:1] == b"\0" and len(framed) >= 5:
        return int.from_bytes(framed[1:5], signed=True), framed[5:] + (value if header else b"")
    if header and header[:1] == b"\1" and len(header) >= 17:
        return uuid.UUID(bytes=header[1:17]), header[17:] + value
    if header:
        raise Rejected("wrong_format", f"the header {SCHEMA_HEADER} holds no schema id")
    raise Rejected("wrong_format", f"no Schema Registry prefix, and no {SCHEMA_HEADER} header")
