"""The `when` of a rule or a threshold, in the Common Expression Language, which a C++ library checks and runs."""

import logging
import re
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from textsift.decision.rules.subject import Subject
from textsift.messages.context import AuthorCounts, Context, WaveCounts
from textsift.messages.json_text import MAX_DEPTH, Numeral
from textsift.messages.origins import name_at
from textsift.models.kinds import KINDS
from textsift.models.manifest import Manifest
from textsift.models.results import Classification

log = logging.getLogger(__name__)

_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_VARIABLES = {
    "post": _OBJECT,
    "text": cel.Type.STRING,
    "links": cel.Type.List(cel.Type.STRING),
    "route": cel.Type.STRING,
    "channel": cel.Type.STRING,
    "scores": cel.Type.Map(cel.Type.STRING, _OBJECT),  # not of doubles, which could not be compared with 0 or 1
    "author": cel.Type.Map(cel.Type.STRING, cel.Type.INT),
    "wave": _OBJECT,
}
_KEYS = {"author": list(AuthorCounts.__annotations__), "wave": list(WaveCounts.__annotations__)}
# The library gives Python no syntax tree, so the names after a variable are read from the source.
_STRING = r"""[rR](?:"[^"]*"|'[^']*')|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PATTERN = rf"\.matches\(\s*(?P<pattern>{_STRING})\s*\)"
_PATH = re.compile(rf"{_STRING}|//.*|{_PATTERN}|(?P<path>\w++(?:\.\w++(?!\s*\())*)|\.\w+")
_STATUS = re.compile(r"^[A-Z_]+: (?:ERROR: <input>:\d+:\d+: )?| \(in container ''\)| \[[A-Z_]+\]$")


@lru_cache
def _environment(without: str = "") -> Any:
    variables = {name: kind for name, kind in _VARIABLES.items() if name != without}
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()])


class Condition:
    """Raises `ValueError`, whose last two lines point at the fault.

    >>> sorted(Condition('channel == "arena" && post.account_days < 2').variables)
    ['channel', 'post']
    """

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            self._expression = _environment().compile(source)
        except RuntimeError as error:
            raise ValueError(_STATUS.sub("", str(error))) from None
        if (kind := self._expression.return_type()) not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError(f"it gives {str(kind).lower()}, and not true or false")
        self.variables = [name for name in _VARIABLES if not _compiles(source, without=name)]
        found = list(_PATH.finditer(source))
        self._paths = [(each.start(), each["path"].split(".")) for each in found if each["path"]]
        fields = [path[1:2] for _, path in self._paths if path[0] == "post"]
        self._fields = [name for (name,) in fields] if fields and all(fields) else None  # all that it reads of the post
        for name, keys in _KEYS.items():
            self._require([name], keys)
        for each in (each for each in found if each["pattern"]):
            tried = _environment().compile(f"''.matches({each['pattern']})").eval()
            if tried.type() == cel.Type.ERROR:
                raise ValueError(self._pointing(each.start("pattern"), _STATUS.sub("", tried.value())))

    def check_scores(self, models: Collection[str], manifests: Mapping[str, Manifest]) -> None:
        """A label that its model lacks is only warned of if feedback may teach it."""
        self._require(["scores"], models)
        for name, manifest in manifests.items():
            try:
                self._require(["scores", name], manifest.labels)
            except ValueError as error:
                if not KINDS[manifest.kind].adds_labels:
                    raise
                log.warning("a condition cannot hold until feedback teaches its label: %s", error)

    def test(self, facts: "Facts") -> bool | None:
        """None if it fails. The library ends it after 10,000 steps of loops."""
        data = {name: facts.post(self._fields) if name == "post" else facts[name] for name in self.variables}
        try:
            result = self._expression.eval(data=data)
        except RuntimeError:
            return None
        return result.value() if result.type() == cel.Type.BOOL else None

    def _require(self, parent: list[str], keys: Collection[str]) -> None:
        for start, path in self._paths if parent[0] in self.variables else ():
            if path[: len(parent)] == parent and len(path) > len(parent) and path[len(parent)] not in keys:
                named = ".".join(parent)
                problem = f"{named} has no {path[len(parent)]!r}; it has {', '.join(list(keys)[:40])}"
                raise ValueError(self._pointing(start + len(named) + 1, problem))

    def _pointing(self, place: int, problem: str) -> str:
        before = self.source[:place].rpartition("\n")[2]
        line = before + self.source[place:].partition("\n")[0]
        return f"{problem}\n | {line}\n | {'.' * len(before)}^"


def _compiles(source: str, without: str) -> bool:
    try:
        _environment(without).compile(source)
    except RuntimeError:
        return False
    return True


condition = lru_cache(maxsize=4096)(Condition)  # a search for thresholds makes many policies


class Facts:
    """What conditions see of one post. Each variable is worked out once, if a condition names it."""

    def __init__(self, subject: Subject, classification: Classification, context: Context | None) -> None:
        self._subject, self._scores = subject, classification.scores
        self._context: Mapping[str, Any] = context.message if context else {}
        self._values: dict[str, Any] = {}
        self._results: dict[str, bool | None] = {}
        self.failed: list[str] = []  # the owners of the conditions that failed

    def holds(self, when: str, owner: str) -> bool:
        if when not in self._results:
            self._results[when] = condition(when).test(self)
        if self._results[when] is None and owner not in self.failed:
            self.failed.append(owner)
        return bool(self._results[when])

    def post(self, names: list[str] | None) -> Any:
        fields = self._subject.post.fields
        return _plain(fields if names is None else {name: fields[name] for name in names if name in fields})

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self._value(name)
        return self._values[name]

    def _value(self, name: str) -> Any:
        post = self._subject.post
        match name:
            case "text":
                return _plain(post.text)
            case "links":
                return _plain(self._subject.links)
            case "route":
                return post.route.input
            case "channel":
                return _plain(name_at(post, post.route.channel_field) or "")
            case "scores":
                return {model: {k: float(v) for k, v in scores.items()} for model, scores in self._scores.items()}
            case _:
                return self._context.get(name, {})


def _plain(value: Any, depth: int = 0) -> Any:
    """The library would refuse a whole record for one odd value, and would read a string only up to a NUL."""
    if isinstance(value, str):
        return value.replace("\0", " ").encode(errors="replace").decode()
    if isinstance(value, Mapping) and depth < MAX_DEPTH:
        return {_plain(str(key)): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < MAX_DEPTH:
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, Numeral) or (isinstance(value, int) and abs(value) >= 2**63):
        return float(str(value))
    if isinstance(value, datetime):
        return value.isoformat()
    return value if isinstance(value, bool | int | float | bytes) else None
