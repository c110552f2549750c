"""Reads Protobuf, by the writer's schema and the message indexes that begin the payload."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any

from confluent_kafka.schema_registry.confluent.meta_pb2 import field_meta  # type: ignore[attr-defined]
from google.protobuf import json_format, message_factory
from google.protobuf.message import DecodeError

from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.framing import MOST_VALUES
from textsift.messages.formats.proto_files import compiled
from textsift.messages.formats.registry_client import Schema
from textsift.messages.json_text import MAX_DEPTH
from textsift.messages.paths import ciphertext


class ProtobufReader:
    """Fields have their names in the schema. One that is unset is absent, unless it has a default, as proto3's do.

    ProtobufReader(Schema("PROTOBUF", 'syntax = "proto3"; message Post { string text = 1; }', {}))(b"\\0\\n\\2hi")
    """

    def __init__(self, schema: Schema) -> None:
        file, pool = compiled(schema)
        self._classes: dict[tuple[int, ...], Any] = {}  # by message indexes

        def add(messages: Any, indexes: tuple[int, ...], scope: str) -> None:
            for index, message in enumerate(messages):
                name = f"{scope}.{message.name}".lstrip(".")
                if not message.options.map_entry:
                    self._classes[*indexes, index] = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
                    add(message.nested_type, (*indexes, index), name)

        @cache
        def encrypted(field: Any) -> bool:
            return schema.encryption.covers(field.full_name, field.GetOptions().Extensions[field_meta].tags)

        add(file.message_type, (), file.package)
        self._encrypted = encrypted

    def __call__(self, payload: bytes) -> dict[str, Any]:
        indexes, start = _message_indexes(payload)
        if indexes not in self._classes:
            raise Rejected("corrupt_record", f"the schema has no message at the indexes {list(indexes)}")
        try:
            return _fields(self._classes[indexes].FromString(payload[start:]), count(), self._encrypted)
        except (DecodeError, ValueError, json_format.Error):
            raise Rejected("corrupt_record", "the Protobuf does not fit its schema") from None


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Their count and then each, as zigzag varints; a lone 0 is short for the first message. Also gives their end."""
    numbers: list[int] = []
    number = shift = 0
    for place, byte in enumerate(payload[:MAX_DEPTH], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append((number >> 1) ^ -(number & 1))
            number = shift = 0
            if len(numbers) == numbers[0] + 1:
                return tuple(numbers[1:]) or (0,), place
    raise Rejected("corrupt_record", "no message indexes follow the schema's id")


def _fields(message: Any, counter: Iterator[int], encrypted: Callable[[Any], bool]) -> dict[str, Any]:
    """`MessageToDict` would make strings of 64-bit ids, and fails on an `Any` of a type that the schema lacks."""
    fields: dict[str, Any] = {}
    # Through the class, since on the message a field's name hides an attribute's.
    given = dict(type(message).ListFields(message))
    for field in type(message).DESCRIPTOR.fields:
        if field.has_presence and not field.has_default_value and field not in given:
            continue
        value = given.get(field, () if field.is_repeated else field.default_value)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            fields[field.name] = {str(key): _value(entry, value[key], counter, encrypted) for key in sorted(value)}
        elif field.is_repeated:
            next(counter)
            fields[field.name] = [_value(field, item, counter, encrypted) for item in value]
        else:
            fields[field.name] = _value(field, value, counter, encrypted)
        if encrypted(field):
            fields[field.name] = ciphertext(fields[field.name])
    return fields


def _value(field: Any, value: Any, counter: Iterator[int], encrypted: Callable[[Any], bool]) -> Any:
    if next(counter) > MOST_VALUES:
        raise Rejected("record_too_large", f"the Protobuf has over {MOST_VALUES:,} values")
    if field.enum_type:
        return named.name if (named := field.enum_type.values_by_number.get(value)) else value
    if not field.message_type:
        return value
    if field.message_type.file.name == "google/protobuf/wrappers.proto":
        return value.value
    if field.message_type.file.name == "google/protobuf/struct.proto":
        return json_format.MessageToDict(value)
    return _fields(value, counter, encrypted)
