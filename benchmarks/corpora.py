"""The public corpora, with the marks of their making taken out, so that they read like live posts."""

import gzip
import hashlib
import json
import random
import re
from pathlib import Path
from typing import Any

Row = dict[str, Any]

_REPAIRS: dict[str, list[tuple[str, Any]]] = {
    # Only its spam has digits masked, as x.
    "sms-zh": [(r"(?<![a-wyzA-Z])x+(?![a-wyzA-Z])", lambda match: "0" * len(match[0]))],
    # Only its ham quotes forum lines.
    "email-zh": [(r"(?m)^(?:: ?)+", "")],
    "tweets-en": [(r"\{\{URL\}\}", "https://example.com"), (r"\{\{USERNAME\}\}", "@someone"), (r"\{@|@\}", "")],
    "goemotions-en": [(r"\[NAME\]", "Sam"), (r"\[RELIGION\]", "faith")],
    "cad-en": [(r" ?\[linebreak\] ?", "\n"), (r"\[user\]", "@someone"), (r"\[subreddit\]", "r/pics")],
    "openai-en": [(r"<Person>", "Sam"), (r"<[A-Z]\w+>", "")],
    "fbs-sms-zh": [
        (r" ?URL ?", " https://example.com "),
        (r" ?(?:CELLPHONE|PHONE|HOTLINE|QQ|BANK) ?", "13800000000"),
        (r" ?DIGIT ?", lambda match: "0" * (1 + match.start() % 4)),
        (r" ?WECHAT ?", "微信"),
        (r" ?(?:NAME|PLACE) ?", ""),
    ],
    "hatexplain-en": [(r"<user>", "@someone"), (r"<number>", "10"), (r" ?<\w+>", "")],
    "edos-en": [(r"\[USER\]", "@someone"), (r"\[URL\]", "https://example.com")],
    "olid-en": [(r"\bURL\b", "https://example.com")],
    "mlma-fr": [(r"@url\b", "https://example.com")],
    # Stray runes follow the class.
    "livechat-zh": [("[\u16a0-\u16ff]", "")],
    "huffpost-en": [(r" (?=[,.:?!%)]|'(?:s|re|ve|ll|d|m)\b|n't)", "")],
}


def path_of(root: Path, corpus: str, split: str) -> Path:
    found = next(root.glob(f"*/{corpus}/{split}.jsonl.gz"), None)
    if found is None:
        raise SystemExit(f"{root} holds no {corpus}/{split}.jsonl.gz; see starters/README.md for the corpora's layout")
    return found


def key_of(text: str) -> str:
    """Names a text, as its corpus has it, without giving it away."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def read(root: Path, corpus: str, split: str, most: int | None = None) -> list[Row]:
    """A split's rows in order or, where it has more than `most`, a fixed random sample of them."""
    with gzip.open(path_of(root, corpus, split), "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    for row in rows:
        row["key"] = key_of(row["text"])
        for pattern, replacement in _REPAIRS.get(corpus, []):
            row["text"] = re.sub(pattern, replacement, row["text"])
    if most is not None and len(rows) > most:
        random.Random(0).shuffle(rows)
    return rows[:most]
