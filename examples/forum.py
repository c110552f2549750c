"""Writes the two files of docs/walkthrough.md into the current folder, from the project's model-written posts.

They are those of a made-up forum on which a firm's notices count as spam, even honest ones.
"""

import argparse
import json
import random
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

WRITTEN = Path(__file__).parents[1] / "starters" / "written"
LABELLED, TRAFFIC = 800, 5000
SPAM_SHARE, ABUSE_SHARE = 0.15, 0.02
SENDER = re.compile(r"【|[A-Z][\w&. ]{1,20}:")  # how a firm's notice begins

argparse.ArgumentParser(description=__doc__).parse_args()
if taken := [name for name in ("export.jsonl", "traffic.jsonl") if Path(name).exists()]:
    raise SystemExit(f"{taken[0]} exists already; run this in a new folder")


def rows_of(*subjects: str) -> list[dict[str, Any]]:
    paths = sorted(path for subject in subjects for path in WRITTEN.glob(f"{subject}-*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def write(name: str, records: Iterable[object]) -> None:
    Path(name).write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    print(f"wrote {name}")


business = [row for row in rows_of("notices", "scams") if "spam" in row["labels"] or SENDER.match(row["text"])]
talk = rows_of("everyday", "threads", "slang", "groups", "abuse", "identity")
abuse = [row for row in talk if row["labels"] and "spam" not in row["labels"]]
harmless = [row for row in talk if not row["labels"]]

draw, total = random.Random(0), LABELLED + TRAFFIC
posts = [(row["text"], "spam") for row in draw.sample(business, round(SPAM_SHARE * total))]
posts += [(row["text"], "ham") for row in draw.sample(abuse, round(ABUSE_SHARE * total))]
posts += [(row["text"], "ham") for row in draw.sample(harmless, total - len(posts))]
draw.shuffle(posts)
numbered = list(enumerate(posts, 1))
# The export has the form that doccano writes.
write("export.jsonl", ({"id": id, "text": text, "label": [label]} for id, (text, label) in numbered[:LABELLED]))
write("traffic.jsonl", ({"id": id, "text": text} for id, (text, _) in numbered[LABELLED:]))
