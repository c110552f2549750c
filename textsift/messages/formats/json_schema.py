"""Reads JSON that has a schema in a registry. The schema matters only for the fields that it encrypts."""

import json
from collections.abc import Iterator
from typing import Any

from textsift.messages.formats.encryption import TAGS
from textsift.messages.formats.plain import json_object
from textsift.messages.formats.registry_client import Schema
from textsift.messages.paths import ciphertext

_Part = tuple[Any, Any]  # a part of a schema, and the document that holds it


class JsonSchemaReader:
    """A field counts as encrypted if it is so in any branch of the schema.

    >>> JsonSchemaReader(Schema("JSON", "{}", {}))(b'{"text": "hi"}')
    {'text': 'hi'}
    """

    def __init__(self, schema: Schema) -> None:
        self._encryption, self._root = schema.encryption, json.loads(schema.text)
        self._documents = {name: json.loads(text) for name, text in schema.references.items()}

    def __call__(self, payload: bytes) -> dict[str, Any]:
        fields = json_object(payload)
        return self._marked(fields, [(self._root, self._root)], "$") if self._encryption.rules else fields

    def _marked(self, value: Any, parts: list[_Part], name: str) -> Any:
        parts = list(self._branches(parts, set()))
        if isinstance(value, list):
            items = [(part["items"], document) for part, document in parts if "items" in part]
            return [self._marked(item, items, name) for item in value]
        if not isinstance(value, dict):
            return value
        marked = dict(value)
        for key, item in value.items():
            own = [(part["properties"][key], document) for part, document in parts if key in part.get("properties", ())]
            if own:
                tags = [tag for part, _ in self._branches(own, set()) for tag in part.get(TAGS, ())]
                marked[key] = self._marked(item, own, f"{name}.{key}")
                if self._encryption.covers(f"{name}.{key}", tags):
                    marked[key] = ciphertext(marked[key])
        return marked

    def _branches(self, parts: list[_Part], seen: set[int]) -> Iterator[_Part]:
        """The parts, with all that they refer to or combine."""
        for part, document in parts:
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part, document
                inner = [(branch, document) for key in ("allOf", "anyOf", "oneOf") for branch in part.get(key, ())]
                if "$ref" in part:
                    inner.append(self._target(part["$ref"], document))
                yield from self._branches(inner, seen)

    def _target(self, reference: str, document: Any) -> _Part:
        name, _, pointer = reference.partition("#")
        part = document = self._documents.get(name, document)
        for step in pointer.split("/")[1:]:
            part = part.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(part, dict) else None
        return part, document
