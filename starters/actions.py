"""Measures what the starters decide together at their default policy, for the page that they share."""

import random
from collections.abc import Sequence
from pathlib import Path

from benchmarks.probes import DISGUISES
from benchmarks.tables import publish, publish_list
from starters.held_out import EVERYDAY, SEEN_SOURCES, UNSEEN_SOURCES, Kind
from starters.served import Served
from starters.sources import posts
from starters.thresholds import BUDGETS

PAGE = "starters/README.md"

_DISGUISED, _BURIED = 50, 60
_WORTH_A_ROW = 0.95
_LINK = " https://news.example/2026/a-story"
_LANGUAGES = {"en": "English", "zh": "Chinese"}
_PROBED = [
    Kind("English spam", ["discord-scam-en"], "spam"),
    Kind("English abuse", ["olid-en"], "harassment"),
    Kind("Chinese spam", ["illicit-telegram-zh"], "spam"),
    Kind("Chinese abuse", ["camouflage-zh"], "harassment"),
]


def _shares(served: Served, texts: Sequence[str]) -> tuple[object, ...]:
    return len(texts), f"{served.flagged(texts).mean():.1%}", f"{served.blocked(texts).mean():.1%}"


def _real_posts(root: Path, served: Served) -> None:
    for table, kinds in (("unseen", UNSEEN_SOURCES), ("seen", SEEN_SOURCES)):
        rows = [(kind.name, ", ".join(kind.corpora), *_shares(served, kind.texts(root, "test"))) for kind in kinds]
        publish(PAGE, table, ["posts", "from", "rows", "flagged", "blocked"], rows)


def _policy(served: Served) -> None:
    rows = []
    for entry in (entry for manifest in served.manifests.values() for entry in manifest.policy or []):
        block = entry.block or "forbids it" * entry.never_block
        rows.append((f"`{entry.label}`", f"{BUDGETS[entry.label]:.2%}", str(entry.review), str(block)))
    publish(PAGE, "policy", ["label", "budget of false alarms", "review from", "block from"], rows)


def _written(root: Path, served: Served) -> None:
    tests = {name: posts(root, f"written-{code}", "test") for code, name in _LANGUAGES.items()}
    rows = []
    for name, some in tests.items():
        for kind, harmful in (("harmful", True), ("harmless look-alikes", False)):
            rows.append((f"{name}, {kind}", *_shares(served, [p.text for p in some if p.harmful == harmful])))
    for label in ("illicit", "personal_data"):
        texts = [post.text for some in tests.values() for post in some if label in post.harms]
        rows.append((f"`{label}`", *_shares(served, texts)))
    publish(PAGE, "written", ["written posts", "rows", "flagged", "blocked"], rows)


def _everyday(root: Path, served: Served) -> None:
    rows = []
    for corpus in (corpus for corpora in EVERYDAY.values() for corpus in corpora):
        texts = Kind(corpus, [corpus]).texts(root, "test")
        linked = served.flagged([text + _LINK for text in texts[:300]]).mean() - served.flagged(texts[:300]).mean()
        rows.append((corpus, f"{served.flagged(texts).mean():.1%} ({100 * linked:+.1f})"))
    publish_list(PAGE, "everyday", rows)


def _caught(root: Path, served: Served, most: int) -> dict[str, list[str]]:
    caught = {}
    for kind in _PROBED:
        texts = [text for text in kind.texts(root, "test") if len(text.encode()) < 300][: 2 * most]
        caught[kind.name] = [text for text, flag in zip(texts, served.flagged(texts), strict=True) if flag][:most]
    return caught


def _disguises(root: Path, served: Served) -> None:
    caught = _caught(root, served, _DISGUISED)
    rows = []
    for name, disguise in DISGUISES.items():
        shares = [served.flagged(list(map(disguise, texts))).mean() for texts in caught.values()]
        if min(shares) < _WORTH_A_ROW:
            rows.append((name, *(f"{share:.0%}" for share in shares)))
    publish(PAGE, "disguises", ["disguise", *caught], rows)


def _burials(root: Path, served: Served) -> None:
    caught, draw = _caught(root, served, _BURIED), random.Random(0)
    pools = {}
    for language, corpus in (("English", "youtube-comments-en"), ("Chinese", "douyin-comments-zh")):
        texts = Kind(language, [corpus]).texts(root, "test")
        pools[language] = [text for text, flag in zip(texts, served.flagged(texts), strict=True) if not flag]
    rows = []
    for name, count, lines in [*((f"{n} posts", n, False) for n in (2, 7, 30)), ("15 lines", 15, True)]:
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
    _real_posts(root, served)
    _disguises(root, served)
    _burials(root, served)
