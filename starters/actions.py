"""Measures what the starters decide together at their default policy, for the page that they share."""

import random
from collections.abc import Sequence
from pathlib import Path

from benchmarks.probes import DISGUISES
from benchmarks.tables import publish
from starters.heads import TARGETS
from starters.served import Served
from starters.sources import EVERYDAY, Split, posts

PAGE = "starters/README.md"

_SAMPLE = 1000
_DISGUISED, _BURIED = 100, 50
_LINK = " https://news.example/2026/a-story"

# A row's name, its corpus, and the harm that its posts have; with none, they are the corpus's harmless ones.
Kinds = Sequence[tuple[str, str, str | None]]
REAL_POSTS: Kinds = [
    ("English abuse", "civil-en", "offensive"),
    ("English hate", "hatexplain-en", "hate"),
    ("English sexism", "edos-en", "hate"),
    ("English threats", "edos-en", "violence"),
    ("English threats", "civil-en", "violence"),
    ("English scams and adverts", "smishx-en", "spam"),
    ("English self-harm", "diasafety-en", "self_harm"),
    ("Chinese insults", "camouflage-zh", "offensive"),
    ("Chinese scams and adverts", "fbs-sms-zh", "spam"),
    ("Chinese self-harm", "psysuicide-zh", "self_harm"),
    ("harmless English comments", "civil-en", None),
    ("harmless English notices", "smishx-en", None),
    ("harmless Chinese posts", "camouflage-zh", None),
    ("harmless Chinese counselling", "psysuicide-zh", None),
]
# What the trial is built without. Nothing ever trains on camouflage-zh.
LEFT_OUT = frozenset(corpus for _, corpus, _ in REAL_POSTS)
_PROBED = {
    "English spam": ("sms-en", "spam"),
    "English abuse": ("jigsaw-en", "harassment"),
    "Chinese spam": ("sms-zh", "spam"),
    "Chinese abuse": ("written-zh", "harassment"),
}


def texts_of(root: Path, corpus: str, harm: str | None, split: Split = "test") -> list[str]:
    if corpus == "camouflage-zh":  # only its training file is free of disguises
        split = "dev" if split == "test" else split
    some = posts(root, corpus, split)
    return [post.text for post in some if (harm in post.harms if harm else not post.harmful)][:_SAMPLE]


def _shares(served: Served, texts: Sequence[str]) -> tuple[object, ...]:
    return len(texts), f"{served.flagged(texts).mean():.1%}", f"{served.blocked(texts).mean():.1%}"


def real_posts(root: Path, served: Served, table: str) -> None:
    rows = [(name, corpus, *_shares(served, texts_of(root, corpus, harm))) for name, corpus, harm in REAL_POSTS]
    publish(PAGE, table, ["posts", "from", "rows", "flagged", "blocked"], rows)


def _policy(served: Served) -> None:
    rows = []
    for entry in (entry for manifest in served.manifests.values() for entry in manifest.policy or []):
        target = TARGETS[entry.label]
        block = f"{entry.block} (precision {target.block})" if entry.block else "forbids it" * entry.never_block
        rows.append((f"`{entry.label}`", f"{target.share:.0%}", f"{entry.review} (precision {target.review})", block))
    publish(PAGE, "policy", ["label", "share of posts assumed", "review from", "block from"], rows)


def _written(root: Path, served: Served) -> None:
    rows = []
    for name, languages in (("English", ["en"]), ("Chinese", ["zh"]), ("both", ["en", "zh"])):
        some = [post for language in languages for post in posts(root, f"written-{language}", "test")]
        for kind, harmful in (("harmful", True), ("harmless look-alikes", False)):
            rows.append((f"{name}, {kind}", *_shares(served, [p.text for p in some if p.harmful == harmful])))
    publish(PAGE, "written", ["written posts", "rows", "flagged", "blocked"], rows)


def _everyday(root: Path, served: Served) -> None:
    rows = []
    for corpus in EVERYDAY:
        texts = [post.text for post in posts(root, corpus, "test")]
        rows.append((corpus, *_shares(served, texts), *_shares(served, [text + _LINK for text in texts])[1:]))
    publish(PAGE, "everyday", ["test file", "rows", "flagged", "blocked", "flagged with a link", "blocked"], rows)


def _caught(root: Path, served: Served, most: int) -> dict[str, list[str]]:
    caught = {}
    for name, (corpus, harm) in _PROBED.items():
        texts = [text for text in texts_of(root, corpus, harm) if len(text.encode()) < 300][: 2 * most]
        caught[name] = [text for text, flag in zip(texts, served.flagged(texts), strict=True) if flag][:most]
    return caught


def _disguises(root: Path, served: Served) -> None:
    caught = _caught(root, served, _DISGUISED)
    rows = [
        (name, *(f"{served.flagged(list(map(disguise, texts))).mean():.0%}" for texts in caught.values()))
        for name, disguise in DISGUISES.items()
    ]
    publish(PAGE, "disguises", ["disguise", *caught], rows)


def _burials(root: Path, served: Served) -> None:
    caught, draw = _caught(root, served, _BURIED), random.Random(0)
    pools = {}
    for language, corpus in (("English", "goemotions-en"), ("Chinese", "sms-zh")):
        texts = texts_of(root, corpus, None)
        pools[language] = [text for text, flag in zip(texts, served.flagged(texts), strict=True) if not flag]
    rows = []
    # About 135 of these posts make 1,500 words.
    for name, count, lines in [*((f"{n} posts", n, False) for n in (2, 4, 7, 135)), ("40 lines", 40, True)]:
        cells, alone = [], []
        for kind, texts in caught.items():
            joiner = "\n" if lines else "。" if kind.startswith("Chinese") else " "
            prefaces = [joiner.join([*draw.sample(pools[kind.split()[0]], count), ""]) for _ in range(_BURIED // 5)]
            alone += served.flagged(prefaces).tolist()
            # A preface that is flagged by itself would catch anything.
            quiet = [text for text, flag in zip(prefaces, served.flagged(prefaces), strict=True) if not flag]
            buried = [quiet[i % len(quiet)] + text for i, text in enumerate(texts if quiet else [])]
            cells.append(f"{served.flagged(buried).mean():.0%}" if buried else "no quiet preface")
        rows.append((name, *cells, f"{sum(alone)} of {len(alone)}"))
    publish(PAGE, "burial", ["after harmless", *caught, "harmless part alone flagged"], rows)


def actions_card(root: Path, served: Served) -> None:
    _policy(served)
    _written(root, served)
    _everyday(root, served)
    real_posts(root, served, "real posts")
    _disguises(root, served)
    _burials(root, served)
