"""Looks up a post's hosts in a list of domains."""

import re
from collections.abc import Iterable, Iterator

from ahocorasick_rs import AhoCorasick

from textsift.decision.rules.folding import fold
from textsift.decision.rules.links import canonical
from textsift.decision.rules.lists import HOSTS_FILE
from textsift.decision.rules.segments import Segmenter
from textsift.decision.rules.terms import Hit, Match
from textsift.decision.rules.words import IS_UNSPACED, inside_a_word

_WRAPPING = re.compile(r"^(?:(?:https?|ftp):/*)?(?:\*\.)?|/$")
_NO_NAME = re.compile(r"[/\\:?#@]")
_DOMAIN = re.compile(r"[\w-]{1,63}(?:\.[\w-]{1,63})*")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_NEXT_LABEL = re.compile(r"\.[a-z0-9]|-")
_LONGEST = 253  # characters in a domain


def _names(written: str) -> list[str]:
    """An entry without its comment. A line of a hosts file gives its names, but not those of the machine itself."""
    entry = _COMMENT.sub("", written).strip()
    if address := HOSTS_FILE.match(entry):
        return [name for name in entry[address.end() :].split() if "." in name]
    return [entry] if entry or not written.strip() else []


class DomainList:
    """`find` gives the entry that is a host, or that the host is a subdomain of.

    >>> domains = DomainList(["Bad.example", "https://*.worse.example/"], exceptions=["help.bad.example"])
    >>> hosts = ["www.bad.example", "notbad.example", "bad.example.org", "help.bad.example", "worse.example"]
    >>> [match and match.entry for host in hosts for match in [domains.find([host])]]
    ['Bad.example', None, None, None, 'https://*.worse.example/']
    """

    def __init__(self, entries: Iterable[str], exceptions: Iterable[str] = ()) -> None:
        self._entries: dict[str, str] = {}
        for entry in (name for written in entries for name in _names(written)):
            name = _WRAPPING.sub("", fold(entry))
            if _NO_NAME.search(name) or not _DOMAIN.fullmatch(domain := canonical(name)):
                raise ValueError(f"{entry!r} is no domain; give a name such as bad.example, with no port or path")
            self._entries.setdefault(entry if entry == domain else domain, entry)  # one string where both are alike
        unspaced = [domain for domain in self._entries if "." in domain and IS_UNSPACED.search(domain)]
        self._unspaced = AhoCorasick(unspaced) if unspaced else None
        self._exceptions = DomainList(listed) if (listed := list(exceptions)) else None

    def find(self, hosts: Iterable[str], names_in_prose: Iterable[str] = ()) -> Match | None:
        """A Chinese name has no space around it, so it is also looked for inside the `names_in_prose`."""
        for host in hosts:
            if (entry := self._entry(host)) and not (self._exceptions and self._exceptions._entry(host)):
                return Match(entry)
        doubtful, segmenter = None, Segmenter()
        for prose in names_in_prose if self._unspaced else ():
            excepted = {hit.end for hit in self._exceptions._hits(prose)} if self._exceptions else set()
            for entry, start, end in (hit for hit in self._hits(prose) if hit.end not in excepted):
                if not segmenter.cuts_words(prose, start, end):
                    return Match(entry)
                doubtful = doubtful or Match(entry, cuts_words=True)
        return doubtful

    def _entry(self, host: str) -> str | None:
        host = host[-_LONGEST - 1 :]
        while host:
            if entry := self._entries.get(host):
                return entry
            host = host.partition(".")[2]
        return None

    def _hits(self, prose: str) -> Iterator[Hit]:
        for _, start, end in self._unspaced.find_matches_as_indexes(prose, overlapping=True) if self._unspaced else ():
            begins = prose[start - 1] in "/." if prose.startswith("://") else not inside_a_word(prose, start)
            if begins and not inside_a_word(prose, end) and not _NEXT_LABEL.match(prose, end):
                yield Hit(self._entries[prose[start:end]], start, end)
