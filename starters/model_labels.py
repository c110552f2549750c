"""A model's labels for real posts, under one standard: those that come with the corpora, and the project's own."""

import gzip
import json
from functools import cache
from pathlib import Path

from benchmarks.corpora import key_of

LABELS = Path(__file__).parent / "labels"
UNSURE = "unsure"  # sensible moderators would differ, so the post is neither trained nor scored on


@cache
def model_labels(root: Path) -> dict[str, frozenset[str]]:
    """By the key of each text. A harmless post has no labels."""
    with gzip.open(root / "relabelled" / "all.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    found = {key_of(row["text"]): frozenset([UNSURE] if row.get("unsure") else row["labels"]) for row in rows}
    for path in sorted(LABELS.glob("*.txt")):
        for key, *labels in map(str.split, path.read_text(encoding="ascii").splitlines()):
            found[key] = frozenset(labels)
    return found
