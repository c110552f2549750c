"""How much of a text is read, and how it is cut into pieces that the encoder can take."""

import re

from textsift.models.text.normalise import Span

MAX_CHARACTERS = 40_000
MAX_LINES = 2_000

# Sizes are in UTF-8 bytes: a token is about four of them in English and in Chinese, and never less than one.
# So a piece fits a BERT's 512 positions whichever tokenizer reads it.
WHOLE_BYTES = 480
CHUNK_BYTES = 256
FEWEST_SENTENCES = 8  # in a text that fits one piece, for one of them to be lost among the rest
_SHORTEST_SENTENCE = 10  # bytes; "Hi." joins what follows it

_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) |[。!?](?![ -~。])")
_MAY_END = ("\n", ". ", "!", "?", "。")  # each of those ends has one, and these are far quicker to count
_BREAKS = [re.compile(rf"(?s).*(?:{end})") for end in (r"\n", r"[.!?] |[。!?](?![ -~])", r"[ ,;、]")]


def capped(text: str) -> str:
    """The part of a text that the models read. The rest is reported as `truncated`."""
    text = text[:MAX_CHARACTERS]
    if text.count("\n") >= MAX_LINES:
        *_, rest = text.split("\n", MAX_LINES)
        return text[: len(text) - len(rest)]
    return text


def is_short(text: str) -> bool:
    """Whether it is read in one piece."""
    return len(text.encode()) <= WHOLE_BYTES


def chunks(text: str) -> list[Span]:
    """A post whole; a longer text in short chunks, so that one bad sentence is not lost among harmless ones."""
    if is_short(text):
        return [(0, len(text))]
    return _cut(text, 0, len(text), CHUNK_BYTES)


def sentences(text: str, size: int, fewest: int = FEWEST_SENTENCES) -> list[Span]:
    """The sentences and lines of a text that could hide one, cut to `size` bytes. A usual post has none."""
    short = is_short(text)
    if short and sum(map(text.count, _MAY_END)) + 1 < fewest:
        return []
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    if short and len(ends) + 1 < fewest:
        return []
    spans = []
    start = 0
    for end in [*ends, len(text)]:
        if end == len(text) or len(text[start:end].encode()) >= _SHORTEST_SENTENCE:
            spans += _cut(text, start, end, size)
            start = end
    return [(start, start + length) for start, end in spans if (length := len(text[start:end].rstrip()))]


def lines(text: str) -> list[Span]:
    """Each line that is not empty, as far as it fits the encoder."""
    spans = [(m.start(), m.start() + _fitting(m[0][:WHOLE_BYTES], WHOLE_BYTES)) for m in re.finditer(r".+", text)]
    return spans or [(0, 0)]


def _cut(text: str, start: int, stop: int, size: int) -> list[Span]:
    spans = []
    while start < stop:
        end = start + _fitting(text[start : min(start + size, stop)], size)
        if end < stop:
            end = _last_break(text, start + (end - start) // 3, end)
        spans.append((start, end))
        start = end
    return spans


def _fitting(text: str, size: int) -> int:
    """How many leading characters fit in `size` bytes."""
    return len(text.encode()[:size].decode(errors="ignore"))


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if match := pattern.match(text, earliest, latest):
            return match.end()
    return latest
