"""Finds the hosts that a post links to.

No standard says where a link begins and ends in prose, so that is done here. The URL standard's parser reads its host.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

from ada_url import URL, idna
from publicsuffixlist import PublicSuffixList

from textsift.decision.rules.folding import UNSPACED, fold, without_codes
from textsift.messages.markup import unescape
from textsift.models.text import formatting, screens
from textsift.models.text.substitution import Text

_LABEL = rf"(?:[^\W{UNSPACED}]++|-)++"
_HOST = rf"{_LABEL}(?:\.{_LABEL})++"
# A path ends where Chinese prose or an emoji goes on, and before the next link, unless that is a part of it.
_IN_PATH = (
    rf"(?:[^\W{UNSPACED}]|[!#$%&'*+.:?@\\^`{{}}~-])++|=[{UNSPACED}]*+|/(?:[{UNSPACED}]++(?=/))?"
    r"|[,;|()\[\]](?![(\[]|https?:|www\.)"
)
_PATH = rf"(?::\d++)?(?:(?=[/\\?#])(?:{_IN_PATH})*+)?"
_NAME = r"(?:[\w%-]++|\.(?!\.))++"
_NEW_WORD = rf"(?<![^\W{UNSPACED}])(?<![@/-])(?<![a-z0-9]\.)"
_HTTP = r"(?<![a-z])https?:"  # browsers need no slash after it
_SCHEME = rf""":[/\\]{{2,}}+|{_HTTP}[/\\]*+|(?<![^\s(<="'])//++"""
_CONTRACTION = r"(?<=[a-z]')(?:[dmst]|ll|re|ve)\.[a-z]++(?!/|\.\w)"  # "can't.Me" has no host
_LINKS = re.compile(
    # A browser takes all up to the last @ for a user name, where a chat client may end the link at a comma.
    rf"(?:{_SCHEME})(?=(?:(?:(?!{_HTTP})[^\s/\\?#@])*+@)++(?P<after_user>{_NAME})|)"
    rf"(?:(?:(?!{_HTTP})[a-z0-9._~%:+!$&=-])*+@)*+"
    rf"(?P<linked>{_NAME})?{_PATH}"
    rf"|{_NEW_WORD}(?P<www>(?=www\.){_NAME}){_PATH}"
    rf"|{_NEW_WORD}(?!{_CONTRACTION})(?P<bare>{_HOST})(?!@){_PATH}"  # but not in an email address
)
_NAME_IN_PROSE = re.compile(r"(?:://|(?<![\w@/=-])(?<!\w\.))[\w-]++(?:\.[\w-]++)++(?!@)")
_DOTTED = re.compile(r"\.(?<=\w.)[\w%]|:[/\\]|:(?<=[ps]:)|//")  # a text without these has no link
_LEADING_HOST = re.compile(r"[a-z0-9.\u00e0-\u024f-]++(?=[\u0900-\U0010ffff])")  # before a word of an Asian script
_WIDE_STOPS = re.compile("[，；！（）]")  # these end a link, but would be folded into characters that a path may have
_DEFANGED = re.compile(r"(?i) ?[\[({<（【] ?(\.|dot|点|點|。|://|:|/|@|at) ?[\])}>）】] ?|\\(\.)")
_BRACKET = re.compile(r"[\[({<（【\\]")
_SIGNS = {"dot": ".", "点": ".", "點": ".", "。": ".", "at": "@"}
_SPOKEN_DOT = re.compile(r"(?<=[a-z0-9])(?:。| ?点 ?| +(?:dot|\.) +)(?=[a-z0-9])")  # browsers take 。 for a dot
_OWN_PAGE = "page.invalid"
_LONGEST = 253  # characters in a domain
_RESERVED = (".example", ".test", ".invalid")  # for documentation and trials


def link_readings(text: str) -> list[str]:
    """The folded text and, where they differ, the same as it is shown and as a reader would type its links.

    Look-alike letters stay, since a look-alike of a domain is another domain.

    >>> link_readings("A[.]example, b dot example")
    ['a[.]example, b dot example', 'a.example, b dot example', 'a.example, b.example']
    """
    shown = Text(text)
    if screens.FORMATTING.search(text) or "\u202e" in text:
        shown.text = without_codes(unescape(text))
        formatting.remove(shown)
    if _BRACKET.search(shown.text):
        shown.sub(_DEFANGED, lambda sign: sign[2] or _SIGNS.get(sign[1].lower(), sign[1]))
    folded = [fold(_WIDE_STOPS.sub(" ", each)) for each in dict.fromkeys([text, shown.text])]
    if any(dot in folded[-1] for dot in ("。", "点", " dot ", " . ")):
        folded.append(_SPOKEN_DOT.sub(".", folded[-1]))
    return list(dict.fromkeys(folded))


def hosts_in_text(folded: str) -> Iterator[str]:
    """
    >>> list(hosts_in_text("see https://a.example:80/b.example, c.example or me@d.example for 1.50"))
    ['a.example', 'c.example']
    """
    if not _DOTTED.search(folded):
        return
    for link in _LINKS.finditer(" ".join(filter(_DOTTED.search, folded.split()))):  # no link has a space
        for name in dict.fromkeys(filter(None, link.groups())):
            host = canonical(name)
            if host and (not link["bare"] or host == name or not host.replace(".", "").isdigit()):
                yield host  # but no bare number, which the standard would take for a short form of an address
            if not name.isascii() and (leading := _LEADING_HOST.match(name)):  # "https://a.example请看" has no space
                yield from filter(None, [canonical(leading[0])])


def names_in_prose(folded: str) -> list[str]:
    """Each dotted name with the prose that no space parts from it. It begins with `://` if it follows a scheme.

    >>> names_in_prose("快来，就在例子.中国领取")
    ['就在例子.中国领取']
    """
    return _NAME_IN_PROSE.findall(folded) if "." in folded and not folded.isascii() else []


def hosts_in_link(target: str) -> Iterator[str]:
    """The host that a browser would go to from this `href`, if it is another than the page's own."""
    if (host := _host(target) or _host(target, f"https://{_OWN_PAGE}/")) and host != _OWN_PAGE:
        yield host


def canonical(name: str) -> str:
    """The one spelling of a host, or nothing if a browser would refuse it.

    >>> canonical("XN--Bcher-kva.%65xample."), canonical("0xc0.0.2.1"), canonical("a b")
    ('bücher.example', '192.0.2.1', '')
    """
    return _host(f"https://{name.strip('.-_')}/")


def site_of(host: str) -> str | None:
    """The domain that its owner registered, by the Public Suffix List. None if it has no ending that is in use.

    >>> [site_of(host) for host in ("a.shop.co.uk", "sam.github.io", "notes.txt", "192.0.2.1")]
    ['shop.co.uk', 'sam.github.io', None, '192.0.2.1']
    """
    if host.count(".") == 3 and host.replace(".", "").isdigit():
        return host
    if host.endswith(_RESERVED):
        return ".".join(host.split(".")[-2:])
    return _registered(host[-_LONGEST:])


@lru_cache(maxsize=4096)
def _registered(host: str) -> str | None:
    return _suffixes().privatesuffix(host) or (host if "." in host and _suffixes().is_public(host) else None)


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False)


def _host(url: str, base: str | None = None) -> str:
    with suppress(ValueError):
        host = URL(url.encode(errors="replace").decode(), base).hostname
        return fold(idna.decode(host) if "xn--" in host else host).strip(".")
    return ""
