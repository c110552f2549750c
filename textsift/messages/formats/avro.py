"""Reads Avro, by the writer's schema."""

import io
import json
from collections.abc import Iterator
from typing import Any

import fastavro
from fastavro._read_py import read_data
from fastavro.io.binary_decoder import BinaryDecoder
from fastavro.read import LOGICAL_READERS

from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.encryption import TAGS
from textsift.messages.formats.framing import MOST_VALUES
from textsift.messages.formats.registry_client import Schema
from textsift.messages.json_text import type_name
from textsift.messages.paths import Ciphertext

_LONGEST_NUMBER = 10  # bytes
LOGICAL_READERS["string-ciphertext"] = lambda text, *schemas: Ciphertext(text)


class AvroReader:
    """A union gives its branch's plain value, and a logical type the number, string or bytes beneath it.

    >>> schema = '{"type": "record", "name": "Post", "fields": [{"name": "text", "type": ["null", "string"]}]}'
    >>> AvroReader(Schema("AVRO", schema, {}))(b"\\x02\\x04hi")
    {'text': 'hi'}
    """

    def __init__(self, schema: Schema) -> None:
        named: dict[str, Any] = {}
        for text in (*schema.references.values(), schema.text):
            plain = json.loads(text, object_hook=lambda part: {k: v for k, v in part.items() if k != "logicalType"})
            self._schema = fastavro.parse_schema(plain, named, _ignore_default_error=True)
        for name, declared in named.items():
            for field in declared.get("fields", ()):
                if schema.encryption.covers(f"{name}.{field['name']}", field.get(TAGS, ())):
                    field["type"] = _encrypted(field["type"])
        self._named = {"writer": named, "reader": {}}

    def __call__(self, payload: bytes) -> dict[str, Any]:
        # fastavro's compiled reader bounds neither its depth nor an array's length, so a record could end the process.
        stream = io.BytesIO(payload)
        try:
            fields = read_data(_BoundedDecoder(stream), self._schema, self._named)
        except RecursionError:
            raise Rejected("corrupt_record", "the Avro is nested too deep") from None
        except (EOFError, IndexError, OverflowError, ValueError):
            raise Rejected("corrupt_record", f"the Avro does not fit its schema, at byte {stream.tell()}") from None
        if stream.tell() < len(payload):
            raise Rejected("corrupt_record", f"{len(payload) - stream.tell()} bytes follow the end of the Avro")
        if not isinstance(fields, dict):
            raise Rejected("not_an_object", f"the Avro is {type_name(fields)}, not a record")
        return fields


def _encrypted(declared: Any) -> Any:
    """A field's type, with its strings read as `Ciphertext`."""
    if isinstance(declared, list):
        return list(map(_encrypted, declared))
    if declared == "string" or (isinstance(declared, dict) and declared["type"] == "string"):
        return {"type": "string", "logicalType": "ciphertext"}
    if isinstance(declared, dict):
        return declared | {key: _encrypted(declared[key]) for key in ("items", "values") if key in declared}
    return declared


class _BoundedDecoder(BinaryDecoder):
    _items = 0

    def read_long(self) -> int:
        number = 0
        for shift in range(0, 7 * _LONGEST_NUMBER, 7):
            byte = self.fo.read(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise ValueError("a number has no end")

    read_int = read_long

    def read_index(self) -> int:
        if (index := self.read_long()) < 0:  # Python would count it from the end
            raise ValueError("an index is negative")
        return index

    read_enum = read_index

    def iter_array(self) -> Iterator[None]:
        for _ in super().iter_array():
            self._items += 1
            if self._items > MOST_VALUES:
                raise Rejected("record_too_large", f"the Avro has over {MOST_VALUES:,} items")
            yield

    iter_map = iter_array
