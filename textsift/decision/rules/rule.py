"""One `[[rules]]` entry, ready to test posts."""

import hashlib
import json
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import re2

from textsift.config.settings import Action, RuleSettings
from textsift.decision.rules import segments
from textsift.decision.rules.domains import DomainList
from textsift.decision.rules.folding import fold, readings
from textsift.decision.rules.links import names_in_prose
from textsift.decision.rules.lists import read_list
from textsift.decision.rules.subject import Subject
from textsift.decision.rules.terms import Match, TermList
from textsift.decision.rules.words import Words
from textsift.errors import UsageError
from textsift.messages.paths import as_text, values_at

_LONGEST_MATCH = 200  # characters of a pattern's match that a verdict quotes
_MOST_EXCEPTED = 1000  # matches of a pattern in one text; the next one counts
_AROUND = string.whitespace + string.punctuation
_FIRST_ENTRIES = 5
_ONLY_WHEN = "when"


Test = Callable[[Subject], Match | None]


@dataclass(frozen=True)
class Rule:
    """
    >>> from textsift.messages.posts import Post
    >>> rule = Rule.load(RuleSettings(name="birds", terms=["blue heron"], action="block"))
    >>> rule.test(Subject(Post("p1", "A BLUE-HERON!", [], {}))).entry
    'blue heron'
    """

    name: str
    action: Action
    test: Test
    kind: str  # terms, domains, pattern, values, or `when` if it has only that
    size: int  # its number of entries
    digest: str  # of all that it does, whatever the order or the file of its entries
    blank: bool  # its list file holds nothing, not even a comment
    blank_exceptions: bool  # the same for its `except_file`
    first: tuple[str, ...]  # a few of its entries, which show whether a file was read as it was meant
    exceptions: int
    first_exceptions: tuple[str, ...]
    when: str | None

    def __str__(self) -> str:
        where = f", when {self.when}" if self.when else ""
        if self.kind == _ONLY_WHEN:
            return f"rule {self.name}: {self.action}{where} ({self.digest})"
        excepted = f" and {self.exceptions:,} excepted" if self.exceptions else ""
        return f"rule {self.name}: {self.action} by {self.kind}, {self.size:,} listed{excepted}{where} ({self.digest})"

    @classmethod
    def load(cls, settings: RuleSettings) -> "Rule":
        """Reads its list files, if it has any. Raises `UsageError`."""
        (kind,) = settings.tests or [_ONLY_WHEN]
        given, path = getattr(settings, kind) or [], getattr(settings, f"{kind}_file", None)
        try:
            listed = read_list(path, kind) if path else []
            entries = [given] if isinstance(given, str) else [*map(as_text, given), *(listed or [])]
            excepted = read_list(settings.except_file, kind) if settings.except_file else []
            exceptions = [*map(as_text, settings.excepted), *(excepted or [])]
            test = _TESTS[kind](entries, exceptions, settings.field or "")
        except UsageError as error:
            raise UsageError(f"the rule {settings.name}: {error}") from error
        except ValueError as error:
            files = " or ".join(str(file) for file in (path, settings.except_file) if file)
            raise UsageError(f"the rule {settings.name}{f', in {files}' if files else ''}: {error}") from error
        entries, exceptions = list(dict.fromkeys(entries)), list(dict.fromkeys(exceptions))
        does = [settings.name, settings.action, kind, settings.field, sorted(entries), *sorted(exceptions)]
        does += [["when", settings.when]] if settings.when else []
        return cls(
            name=settings.name,
            action=settings.action,
            test=test,
            kind=kind,
            size=len(entries),
            digest=hashlib.sha256(json.dumps(does).encode()).hexdigest()[:8],
            blank=listed is None,
            blank_exceptions=excepted is None,
            first=tuple(entries[:_FIRST_ENTRIES]) if settings.tests else (),
            exceptions=len(exceptions),
            first_exceptions=tuple(exceptions[:_FIRST_ENTRIES]),
            when=settings.when,
        )


def _in_every_reading(exceptions: Sequence[str]) -> list[str]:
    """So that "ScamWatch" also holds where the text is read as "scam watch"."""
    return [reading for exception in exceptions for reading in [exception, *readings(exception)[1:]] if reading]


def _terms(entries: Sequence[str], exceptions: Sequence[str], field: str) -> Test:
    terms = TermList(entries, _in_every_reading(exceptions))
    segments.prepare_for(entries)
    return lambda subject: terms.find(subject.words)


def _domains(entries: Sequence[str], exceptions: Sequence[str], field: str) -> Test:
    domains = DomainList(entries, exceptions)
    segments.prepare_for(entries)
    return lambda subject: domains.find(
        subject.hosts, (name for reading in subject.link_readings for name in names_in_prose(reading))
    )


def _values(entries: Sequence[str], exceptions: Sequence[str], field: str) -> Test:
    values = frozenset(entries).difference(exceptions)
    return lambda subject: next((Match(v) for v in values_at(subject.post.fields, field) if v in values), None)


def _pattern(entries: Sequence[str], exceptions: Sequence[str], field: str) -> Test:
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        pattern = re2.compile(entries[0].encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"its pattern is wrong ({cause}); RE2 has no lookaround and no backreferences") from None

    excepted = TermList(_in_every_reading(exceptions))

    def test(subject: Subject) -> Match | None:
        for text in dict.fromkeys([subject.post.text, *subject.readings, *subject.post.links]):
            encoded = text.encode(errors="replace")
            for count, found in enumerate(pattern.finditer(encoded)):
                if not exceptions or count >= _MOST_EXCEPTED or not _is_inside(excepted, encoded, *found.span()):
                    return Match(found[0].decode(errors="replace")[:_LONGEST_MATCH])
        return None

    return test


def _is_inside(terms: TermList, text: bytes, start: int, end: int) -> bool:
    reach = 8 * (terms.longest + 1)  # bytes, for a term with a separator after each letter
    before, match, after = (
        fold(part.decode(errors="ignore"))
        for part in (text[max(start - reach, 0) : start], text[start:end], text[end : end + reach])
    )
    # A pattern may take in the blanks or the punctuation around what it is after.
    first, last = len(match) - len(match.lstrip(_AROUND)), len(match.rstrip(_AROUND))
    return first < last and terms.covering(Words(before + match + after))(len(before) + first, len(before) + last)


def _condition(entries: Sequence[str], exceptions: Sequence[str], field: str) -> Test:
    """The policy has tested it, since it sees the scores too."""
    return lambda subject: Match(entries[0][:_LONGEST_MATCH])


_TESTS = {"terms": _terms, "domains": _domains, "values": _values, "pattern": _pattern, _ONLY_WHEN: _condition}
