"""Finds a field by its path, in a Kafka record or in a row of a file.

A path's steps are joined by dots. A number indexes a list, `*` takes each item of a list or each value of an object,
and a step may pass through a string that holds JSON. A key that itself holds dots comes first.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from textsift.messages.json_text import Numeral, from_json, too_deep


class Ciphertext(str):
    """A string that its producer encrypted. A path ends at it, since nothing can be found inside."""


def ciphertext(value: Any) -> Any:
    """An encrypted field's value, with its strings marked."""
    if isinstance(value, list):
        return list(map(ciphertext, value))
    if isinstance(value, dict):
        return {key: ciphertext(item) for key, item in value.items()}
    return Ciphertext(value) if isinstance(value, str) else value


def field_at(fields: Mapping[str, Any], path: str) -> Any:
    """The value at a path, or None. For a path with `*` it is the list of all that are found, if any are.

    >>> field_at({"commit": {"record": '{"text": "hi"}'}}, "commit.record.text")
    'hi'
    """
    if path in fields or "." not in path:
        return fields.get(path)
    found = [value for _, value in fields_at(fields, path)]
    return (found if "*" in path.split(".") else found[0]) if found else None


def fields_at(fields: Mapping[str, Any], path: str) -> list[tuple[str, Any]]:
    """Each value at a path, in order, with its own path, which has no `*`. Nulls are left out.

    >>> fields_at({"images": [{"alt": "a cat"}, {}, {"alt": "a dog"}]}, "images.*.alt")
    [('images.0.alt', 'a cat'), ('images.2.alt', 'a dog')]
    """
    if (value := fields.get(path)) is not None:  # as nearly always, and far quicker than the walk
        return [(path, value)]
    return [(place[1:], value) for place, value in _walk(fields, path, "") if value is not None]


def _walk(value: Any, path: str, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Ciphertext):
        yield place, value
        return
    if isinstance(value, str):
        value = _held_json(value)
    step, dot, rest = path.partition(".")
    children: Any = ()
    if isinstance(value, Mapping):
        if path in value:
            yield f"{place}.{path}", value[path]
            return
        while step != "*" and step not in value and "." in rest:
            more, dot, rest = rest.partition(".")
            step = f"{step}.{more}"
        children = value.items() if step == "*" else [(step, value[step])] if step in value else ()
    elif isinstance(value, list | tuple):
        if step == "*":
            children = enumerate(value)
        elif step.isascii() and step.isdecimal() and len(step) < 10 and int(step) < len(value):
            children = [(step, value[int(step)])]
    for key, child in children:
        if dot:
            yield from _walk(child, rest, f"{place}.{key}")
        else:
            yield f"{place}.{key}", child


@lru_cache(maxsize=1)  # a route's paths pass through the same string, one after another
def _held_json(text: str) -> Any:
    if not text.lstrip().startswith(("{", "[")) or too_deep(text):
        return None
    try:
        return from_json(text)
    except ValueError:
        return None


def values_at(fields: Mapping[str, Any], path: str) -> list[str]:
    """The plain values at a path, and those of a list there, each `as_text`.

    >>> values_at({"by": {"roles": ["staff", 7, True]}}, "by.roles")
    ['staff', '7', 'true']
    """
    found = (item for _, value in fields_at(fields, path) for item in (value if isinstance(value, list) else [value]))
    return [as_text(item) for item in found if isinstance(item, str | int | float | Numeral)]


def as_text(value: str | float | Numeral) -> str:
    """Values are compared as text, since a list file has no types, and ids come as strings or as numbers."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
