"""Chooses each route's decoder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from textsift.config.settings import RegistrySettings, Route
from textsift.messages.formats.plain import decode_json, decode_registry_json, decode_text
from textsift.messages.records import Record

# Gives the record's fields, or its text where it has nothing else. Raises `Rejected` for one that it can never read,
# and `TryLater` for one that it cannot read yet.
Decoder = Callable[[Record], dict[str, Any] | str]

PLAIN_DECODERS: dict[str, Decoder] = {"json": decode_json, "text": decode_text, "registry-json": decode_registry_json}


@contextmanager
def decoders_for(routes: Sequence[Route], registry: RegistrySettings | None) -> Iterator[dict[str, Decoder]]:
    """By format. The registry's client, and the libraries of its formats, are loaded only if a route needs them."""
    if registry is None or all(route.format in ("json", "text") for route in routes):
        yield PLAIN_DECODERS
        return
    from textsift.messages.formats.avro import AvroReader
    from textsift.messages.formats.json_schema import JsonSchemaReader
    from textsift.messages.formats.protobuf import ProtobufReader
    from textsift.messages.formats.registry_client import RegistryClient
    from textsift.messages.formats.schema_cache import SchemaCache

    with (
        RegistryClient(registry) as client,
        SchemaCache(client, {"AVRO": AvroReader, "PROTOBUF": ProtobufReader, "JSON": JsonSchemaReader}) as cache,
    ):
        types = {"avro": "AVRO", "protobuf": "PROTOBUF", "registry-json": "JSON"}
        yield PLAIN_DECODERS | {format: cache.decoder(schema_type) for format, schema_type in types.items()}
