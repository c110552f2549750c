"""Keeps a reader for each schema, and fetches those that are new without holding up other records."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Self

from textsift.errors import described
from textsift.messages.dead_letters import Rejected, TryLater
from textsift.messages.formats.framing import SchemaId, unframed
from textsift.messages.formats.registry_client import RegistryAway, RegistryClient, Schema
from textsift.messages.records import Record

Reader = Callable[[bytes], dict[str, Any]]  # raises `Rejected`

_MOST_SCHEMAS = 1000
_WAIT_SECONDS = 1.0  # for a new schema, before its record's partition is paused
_REFUSAL_SECONDS = 5.0  # for which an unknown id is not asked for again; it may yet be registered
_LONGEST_PAUSE_SECONDS = 4.0  # between tries while the registry is away


class _Fetch:
    """One schema, on its way or arrived."""

    def __init__(self) -> None:
        self.done = threading.Event()
        self.cause = "the schema registry is slow to answer"
        self.type = ""
        self.outcome: Reader | Rejected | None = None
        self.expires = math.inf


class SchemaCache:
    """For one thread. A schema never changes, so one that is held needs no registry.

    with SchemaCache(client, {"AVRO": AvroReader}) as cache:
        fields = cache.decoder("AVRO")(record)
    """

    def __init__(self, client: RegistryClient, readers: Mapping[str, Callable[[Schema], Reader]]) -> None:
        self._client, self._readers = client, readers
        self._fetches: dict[tuple[SchemaId, str], _Fetch] = {}  # by id and subject; the one used last comes last
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._closed.set()

    def decoder(self, schema_type: str) -> Callable[[Record], dict[str, Any]]:
        def decode(record: Record) -> dict[str, Any]:
            id, payload = unframed(record)
            fetch = self._fetch(id, f"{record.partition.topic}-value")
            if not fetch.done.is_set() or fetch.outcome is None:
                raise TryLater(fetch.done, lambda: fetch.cause)
            if fetch.type and fetch.type != schema_type:
                raise Rejected("wrong_format", f"schema {id} is {fetch.type}, and the route reads {schema_type}")
            if isinstance(fetch.outcome, Rejected):
                raise Rejected(fetch.outcome.reason, fetch.outcome.detail)
            return fetch.outcome(payload)

        return decode

    def _fetch(self, id: SchemaId, subject: str) -> _Fetch:
        """An id is unique only within a context, which the registry finds by the subject."""
        fetch = self._fetches.pop((id, subject), None)
        if fetch is None or time.monotonic() > fetch.expires:
            others_wait = not all(other.done.is_set() for other in self._fetches.values())
            fetch = _Fetch()
            threading.Thread(target=self._keep_trying, args=(id, subject, fetch), name="registry", daemon=True).start()
            fetch.done.wait(0 if others_wait else _WAIT_SECONDS)
            if len(self._fetches) >= _MOST_SCHEMAS:
                del self._fetches[next(iter(self._fetches))]
        self._fetches[id, subject] = fetch
        return fetch

    def _keep_trying(self, id: SchemaId, subject: str, fetch: _Fetch) -> None:
        pause = 0.25
        while fetch.outcome is None and not self._closed.is_set():
            try:
                schema = self._client.schema(id, subject)
            except Rejected as rejection:
                fetch.outcome, fetch.expires = rejection, time.monotonic() + _REFUSAL_SECONDS
            except Exception as error:
                odd = f"the schema registry's answer cannot be read: {described(error)}"
                fetch.cause = str(error) if isinstance(error, RegistryAway) else odd
                self._closed.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                fetch.type, fetch.outcome = schema.type, self._reader(id, schema)
        fetch.done.set()

    def _reader(self, id: SchemaId, schema: Schema) -> Reader | Rejected:
        if schema.encryption.whole:
            return Rejected("encrypted", f"schema {id} has an ENCRYPT_PAYLOAD rule, and textsift does not decrypt")
        try:
            return self._readers[schema.type](schema)
        except Exception as error:  # each library has errors of its own for a schema that it cannot take
            return Rejected("unknown_schema", f"schema {id} cannot be used: {error}")
