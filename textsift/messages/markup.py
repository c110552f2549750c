"""Reads HTML as a browser does, and finds where each character of its text stood in the source."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from turbohtml import Comment, Element, Namespace, Node, Text, parse_fragment

_BLOCKS = (
    "address article aside blockquote body br caption center dd details dialog dir div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main menu nav ol option p pre section summary table "
    "tbody textarea tfoot thead title tr ul".split()
)
_GAPS = dict.fromkeys(_BLOCKS, "\n") | {"td": " ", "th": " "}  # what parts an element from the text around it
_UNSEEN = ("script", "style")
_LINKING = ("href", "xlink:href", "src", "action", "formaction")
_SHOWN = {
    "img": ("alt",),
    "input": ("value", "placeholder", "alt"),
    "textarea": ("placeholder",),
    "option": ("label",),
    "optgroup": ("label",),
    "iframe": ("srcdoc",),
}
_END = "\U0010fffd"  # a private character, put after the source to see whether something that never ends swallows it
_BLANKS = " \t\r\n\f"
_PIECES = re.compile(rf"[{_BLANKS}]+|[^{_BLANKS}]++(?: [^{_BLANKS}]++)*+")
_REFERENCE = re.compile(r"&(?:#[0-9]++|#[xX][0-9a-fA-F]++|[a-zA-Z][a-zA-Z0-9]{1,31});?")
_LONG_NUMBER = re.compile(r"(&#[xX]?)0*(\w{1,8})\w*")
_PASSED_OVER = re.compile(r"(?s)<!--.{0,2000}?-->|<[!?/a-zA-Z][^<>]*+>")


class Run(NamedTuple):
    """Text that the parser gave in one piece. It knows where tags stand, but not where text does."""

    start: int  # in the visible text
    earliest: int  # its source begins no earlier than this


@dataclass(frozen=True, slots=True)
class Visible:
    """The text of some HTML, and its links' targets.

    >>> visible = read_html('<p>Fish &amp; <a href="https://chips.example">ch<b>ips</b></a></p><p>now</p>')
    >>> visible.text, visible.links, visible.source_span(7, 12)
    ('Fish & chips\\nnow', ['https://chips.example'], (46, 54))
    """

    text: str
    links: list[str] = field(default_factory=list)
    source: str = ""
    runs: list[Run] = field(default_factory=list)  # with none, the text is the source

    def source_span(self, start: int, end: int) -> tuple[int, int]:
        if not self.runs:
            return start, end
        first, last = self._source(start), self._source(end - 1)
        return min(first[0], last[0]), max(first[1], last[1])  # a browser moves a table's stray text before it

    def _source(self, place: int) -> tuple[int, int]:
        """Follows the place's run through the source. A blank has no place of its own."""
        run = self.runs[bisect_right(self.runs, place, key=lambda run: run.start) - 1]
        span = run.earliest, run.earliest
        written = _characters(self.source, run.earliest, self.text[run.start : place + 2000])
        for wanted in self.text[run.start : place + 1]:
            missing = span[1], span[1]
            span = missing if wanted in _BLANKS else next((at for found, at in written if found == wanted), missing)
        return span


def _characters(source: str, place: int, shown: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """The source's characters from a place on, each with its span, without the tags that are not `shown` as text."""
    while place < len(source):
        characters, end = source[place], place + 1
        if (reference := _REFERENCE.match(source, place)) and reference[0] not in shown:
            characters, end = _unescaped(reference), reference.end()
        elif (tag := _PASSED_OVER.match(source, place)) and tag[0] not in shown:
            characters, end = "", tag.end()
        yield from ((character, (place, end)) for character in characters)
        place = end


def _unescaped(reference: re.Match[str]) -> str:
    """Python refuses to read a number of thousands of digits, and eight already name no character."""
    return html.unescape(_LONG_NUMBER.sub(r"\1\2", reference[0]))


def unescape(text: str) -> str:
    """With its character references read."""
    return _REFERENCE.sub(_unescaped, text)


def read_html(source: str) -> Visible:
    """Takes any string, in time proportional to its length."""
    # The parser counts CRLF as one character, which would shift its offsets.
    prepared = source.replace("\r\n", " \n").replace(_END, "\ufffd")
    reader = _Reader()
    reader.read(parse_fragment(prepared + _END, source_locations=True, scripting=True))
    if not reader.ended:  # Some clients show a tag or a comment that never ends, so it is read as text.
        reader.place = max(prepared.find("<", reader.place), reader.place)
        reader.add_text(unescape(prepared[reader.place :]))
    return Visible("".join(reader.texts), reader.links, source, reader.runs)


class _Reader:
    """Collects a tree's text and links."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.links: list[str] = []
        self.runs: list[Run] = []
        self.place = 0  # in the source; nothing that is still to be read begins before it
        self.ended = False
        self._length = self._preformatted = 0
        self._gap = ""  # the space or line break that is due before the next text
        self._tags_read: set[int] = (
            set()
        )  # by offset, since the parser copies an element such as `a` that was left open

    def read(self, root: Element) -> None:
        """With a stack of its own, since the tree may be deeper than Python's."""
        stack: list[tuple[Node, Iterator[Node]]] = [(root, iter(root.children))]
        while stack:
            parent, children = stack[-1]
            node = next(children, None)
            if node is None:
                stack.pop()
                if stack and isinstance(parent, Element):
                    self._close(parent)
            elif isinstance(node, Text):
                if _is_unseen(parent) and not node.data.endswith(_END):
                    self.place += len(node.data)
                else:
                    self.add_text(node.data)
            elif isinstance(node, Comment):
                self.place += 0 if node.data.endswith(_END) else len(node.data) + len("<!>")
            else:
                if isinstance(node, Element):
                    self._open(node)
                stack.append((node, iter(node.children)))

    def add_text(self, text: str) -> None:
        if _END in text:
            text, self.ended = text.replace(_END, ""), True
        self.runs.append(Run(self._length, self.place))
        self.place += len(text)
        for piece in _PIECES.findall(text):
            if piece[0] in _BLANKS:
                self._part("\n" if self._preformatted and "\n" in piece else " ")
            else:
                self.texts.append(self._gap + piece if self.texts else piece)
                self._length += len(self.texts[-1])
                self._gap = ""

    def _part(self, gap: str) -> None:
        self._gap = "\n" if self._gap == "\n" else gap or self._gap

    def _open(self, element: Element) -> None:
        self._part(_GAPS.get(element.tag, ""))
        self._preformatted += element.tag == "pre"
        if not (location := element.source_location) or location.start_tag.start_offset in self._tags_read:
            return
        self._tags_read.add(location.start_tag.start_offset)
        self.links += [target for name in _LINKING if name in location.attrs and (target := element.attr(name))]
        for name in _SHOWN.get(element.tag, ()):
            if (shown := element.attr(name)) and (element.tag, element.attr("type")) != ("input", "hidden"):
                self.place = location.attrs[name].start_offset + len(name)
                self.add_text(f" {shown} ")
        self.place = location.start_tag.end_offset

    def _close(self, element: Element) -> None:
        self._part(_GAPS.get(element.tag, ""))
        self._preformatted -= element.tag == "pre"
        if (location := element.source_location) and location.end_tag:
            self.place = max(self.place, location.end_tag.end_offset)


def _is_unseen(parent: Node) -> bool:
    """MathML knows no such elements, and so shows their text."""
    return isinstance(parent, Element) and parent.tag in _UNSEEN and parent.namespace != Namespace.MATHML
