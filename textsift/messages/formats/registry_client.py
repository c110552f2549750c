"""Fetches schemas from a Schema Registry, by Confluent's REST API."""

import re
import ssl
import uuid
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Self
from urllib.parse import quote

import httpx

from textsift.config.settings import RegistrySettings
from textsift.errors import TextsiftError, UsageError
from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.encryption import Encryption
from textsift.messages.formats.framing import SchemaId

_NOT_FOUND = {40401, 40402, 40403}  # a subject, a version, a schema; any other 404 is a wrong URL or a proxy's
_TIMEOUT_SECONDS = 5.0
_CONTEXT = re.compile(r":\.[^:]*:")  # as in the subject :.staging:posts-value


class RegistryAway(TextsiftError):
    """The registry gave no answer about the schema, which says nothing against the record."""


class _Refused(RegistryAway):
    """The login is wrong, or lacks a right."""


@dataclass(frozen=True)
class Schema:
    type: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # the text of each schema that it needs, by name, each after those that it needs
    encryption: Encryption = field(default_factory=Encryption)


class RegistryClient:
    """
    with RegistryClient(RegistrySettings(url="http://127.0.0.1:8081")) as client:
        client.schema(7).type
    """

    def __init__(self, settings: RegistrySettings) -> None:
        """Reads the password and certificate files, and raises `UsageError` for a wrong one. Connects to nothing."""
        try:
            tls = ssl.create_default_context(cafile=settings.ca_file)
            if settings.cert_file:
                tls.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except OSError as error:
            raise UsageError(f"cannot read registry.ca_file, cert_file or key_file: {error.strerror}") from error
        password = settings.password.get_secret_value() if settings.password else ""
        try:
            if settings.password_file:
                password = settings.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8")
            raise UsageError(f"cannot read {settings.password_file}: {cause}") from None
        auth = (settings.username, password) if settings.username else None
        self._http = httpx.Client(base_url=settings.url, auth=auth, verify=tls, timeout=_TIMEOUT_SECONDS)
        self._name = f"the schema registry at {self._http.base_url.netloc.decode()}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._http.close()

    def check(self) -> None:
        """Raises `RegistryAway` unless it answers. Asking for a schema that cannot exist needs no other right."""
        try:
            self._get("schemas/ids/2147483647", "a test")
        except Rejected:
            return

    def schema(self, id: SchemaId, subject: str | None = None) -> Schema:
        """Raises `Rejected` if the registry says that there is none, and `RegistryAway` for any other failure."""
        if isinstance(id, int) and id <= 0:
            raise Rejected("unknown_schema", f"{id} is no schema id")
        found = (
            self._get(f"schemas/guids/{id}", f"schema {id}") if isinstance(id, uuid.UUID) else self._find(id, subject)
        )
        references: dict[str, str] = {}
        self._follow(found, references, set())
        return Schema(found.get("schemaType") or "AVRO", found["schema"], references, Encryption.of(found))

    def _find(self, id: int, subject: str | None) -> dict[str, Any]:
        """Under the topic's subject or else under none, since a producer may name its subjects in another way."""
        path, what = f"schemas/ids/{id}", f"schema {id}"
        if subject is None:
            return self._get(path, what)
        try:
            return self._get(path, what, subject=subject)
        except (Rejected, _Refused) as first:
            try:
                return self._get(path, what)
            except (Rejected, _Refused):
                raise first from None

    def _follow(self, schema: dict[str, Any], references: dict[str, str], seen: set[str]) -> None:
        context = _CONTEXT.match(schema.get("subject") or "")
        for reference in schema.get("references") or []:
            name, subject, version = reference["name"], reference["subject"], reference["version"]
            if context and not _CONTEXT.match(subject):  # it is then in the context of the schema that refers to it
                subject = context[0] + subject
            if name not in seen:
                seen.add(name)
                path = f"subjects/{quote(subject, safe='')}/versions/{version}"
                found = self._get(path, f"version {version} of {subject}", deleted="true")
                self._follow(found, references, seen)
                references[name] = found["schema"]

    def _get(self, path: str, what: str, **query: str) -> dict[str, Any]:
        try:
            response = self._http.get(path, params=query)
        except httpx.HTTPError as error:
            raise RegistryAway(f"{self._name} does not answer: {error or type(error).__name__}") from error
        if response.status_code in (401, 403):
            raise _Refused(
                f"{self._name} refuses the worker ({response.status_code}); check registry.username and its password"
            )
        try:
            body = dict(response.json())
        except (ValueError, TypeError):
            body = {}
        if response.status_code == 404 and body.get("error_code") in _NOT_FOUND:
            raise Rejected("unknown_schema", f"the registry has no {what}")
        if response.status_code != 200 or not isinstance(body.get("schema"), str):
            raise RegistryAway(f"{self._name} answers {response.status_code}, with no schema")
        return body
