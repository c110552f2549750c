"""Draws training posts: all that have a model's label, and a quota of each corpus's others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from operator import attrgetter
from pathlib import Path

from benchmarks.corpora import key_of
from starters.augmentation import Augmenter
from starters.sources import Post, posts
from textsift.models.text.pieces import CHUNK_BYTES, chunks, is_short, sentences

Taught = Mapping[str, Mapping[str, float]]  # the teacher's probabilities, by the key of each post

# How many posts without a model's label one epoch draws: of those that the corpus calls harmful, and of the rest.
QUOTAS = {
    "written-en": (0, 0), "written-zh": (0, 0), "written-de": (0, 0), "written-ru": (0, 0), "written-es": (0, 0),
    "jigsaw-en": (2500, 9000), "civil-en": (0, 8000), "dynahate-en": (24_000, 24_000), "mhs-en": (2500, 5000),
    "hatexplain-en": (1000, 5000), "davidson-en": (0, 5000), "edos-en": (0, 7000), "hatemoji-en": (2500, 2500),
    "convabuse-en": (0, 800), "rtp-en": (0, 1200), "cad-en": (0, 6000), "gab-en": (0, 10_000), "openai-en": (800, 900),
    "diasafety-en": (0, 3000), "conda-en": (0, 1000), "threatgram-en": (0, 0), "cssrs-en": (0, 0),
    "drug-tweets-en": (0, 0), "agora-en": (700, 0), "presidio-en": (0, 500),
    "psysuicide-zh": (0, 0), "cold-zh": (0, 12_000), "swsr-zh": (0, 3000), "taiwan-hate-zh": (0, 100),
    "pcr-zh": (0, 0), "illicit-tweets-zh": (1000, 200), "livechat-zh": (0, 0), "game-ads-zh": (0, 0),
    "violence-de": (0, 100), "mlma-fr": (0, 800), "told-pt": (0, 1200),
    "sms-en": (450, 1200), "youtube-en": (600, 500), "janitr-en": (300, 800), "smishx-en": (0, 0),
    "smishing-en": (350, 200), "sms-zh": (1800, 4000), "email-zh": (100, 120), "chat-zh": (0, 0),
    "fbs-sms-zh": (1500, 0),
    "tweeteval-en": (0, 8000), "goemotions-en": (0, 9000), "craigslist-en": (0, 1500), "clothing-reviews-en": (0, 500),
    "fashion-talk-en": (0, 800), "support-replies-en": (0, 3000), "dota-chat-en": (0, 900), "game-forums-en": (0, 900),
    "tech-questions-en": (0, 1200), "news-long-en": (0, 1800), "newsgroups-10-en": (0, 700), "reddit-en": (0, 1800),
    "service-sms-en": (0, 0),
    "weibo2018-zh": (0, 2500), "weibo-ner-zh": (0, 0), "listings-zh": (0, 1600), "shop-reviews-zh": (0, 1200),
    "medical-qa-zh": (0, 500), "support-replies-zh": (0, 2500), "live-chat-zh": (0, 1000),
    "esports-danmaku-zh": (0, 0), "bilibili-comments-zh": (0, 800), "xiaohongshu-comments-zh": (0, 1800),
    "hupu-zh": (0, 0), "v2ex-zh": (0, 800), "news-long-zh": (0, 1200), "thucnews-long-zh": (0, 1500),
    "events-zh": (0, 900),
    "tweets-en": (0, 3000), "huffpost-en": (0, 9000), "thucnews-titles-zh": (0, 6000), "toutiao-zh": (0, 8000),
}  # fmt: skip
_REPEATS = {"written-de": 2.0, "written-ru": 2.0, "written-es": 2.0}  # these are nearly all that their languages have
_THINNING = 3  # one in so many plainly harmless posts is kept
_UNLABELLED_WEIGHT = 0.7  # their labels are noisier
# The others have short posts enough, and a long one costs as much as ten.
_MOSTLY_SHORT, _LONG_SHARE = ("jigsaw-en", "civil-en", "cad-en", "mhs-en", "gab-en", "dynahate-en"), 8
_CUT_UP = (
    "news-long-en", "newsgroups-10-en", "tech-questions-en", "support-replies-en", "fashion-talk-en", "craigslist-en",
    "news-long-zh", "thucnews-long-zh", "support-replies-zh", "v2ex-zh",
)  # fmt: skip


@dataclass(frozen=True)
class Shares:
    """How many times one epoch goes through each kind of post. `quotas` scales them all."""

    harmful: float = 1.0  # real posts with a model's label
    harmless: float = 1.0
    written: float = 1.0
    quotas: float = 1.0


def _draw(pool: Sequence[Post], count: float, epoch: int) -> list[Post]:
    """Each epoch goes on from where the one before stopped."""
    return [pool[i % len(pool)] for i in range(round(epoch * count), round((epoch + 1) * count))] if pool else []


def _parts(post: Post) -> list[Post]:
    """A long harmless text is served in chunks and sentences, so it is learned in them too."""
    if is_short(post.text):
        return [post]
    texts = (post.text[start:end] for start, end in (*chunks(post.text), *sentences(post.text, CHUNK_BYTES)))
    return [replace(post, text=text, key=key_of(text), topic=None) for text in texts if text.strip()]


@cache
def _labelled(root: Path, corpus: str) -> list[Post]:
    some = [post for post in posts(root, corpus, "train") if post.labelled]
    if corpus.startswith("written") or corpus in _CUT_UP:
        some = [part for post in some for part in (_parts(post) if post.clean and not post.harms else [post])]
    return sorted(some, key=attrgetter("key"))


@cache
def _unlabelled(root: Path, corpus: str) -> list[Post]:
    some = [post for post in posts(root, corpus, "train") if not post.labelled]
    if corpus in _CUT_UP:
        return sorted((part for post in some if post.clean for part in _parts(post)), key=attrgetter("key"))
    if corpus in _MOSTLY_SHORT:
        return [post for i, post in enumerate(some) if is_short(post.text) or i % _LONG_SHARE == 0]
    return some


def drawn(root: Path, epoch: int, shares: Shares, taught: Taught) -> list[Post]:
    """One epoch's posts, as they were written."""
    found = []
    for corpus, quotas in QUOTAS.items():
        labelled, rest = _labelled(root, corpus), _unlabelled(root, corpus)
        for harmful, share, quota in zip((True, False), (shares.harmful, shares.harmless), quotas, strict=True):
            pool = [post for post in labelled if post.harmful == harmful]
            times = shares.written * _REPEATS.get(corpus, 1) if corpus.startswith("written") else share
            found += _draw(pool, len(pool) * times, epoch)
            pool = [post for post in rest if post.harmful == harmful]
            some = _draw(pool, min(quota * shares.quotas, len(pool)), epoch)
            found += [replace(post, weight=_UNLABELLED_WEIGHT) for post in some]
    return [post.taught_by(taught[post.key]) if post.key in taught else post for post in found]


def mixture(root: Path, epoch: int, shares: Shares, taught: Taught) -> list[Post]:
    """The same, augmented, and without the posts of which nothing is known."""
    some = [post for post in drawn(root, epoch, shares, taught) if post.judged or post.taught]
    return list(map(Augmenter(some, seed=epoch), some))


def thinned(some: Sequence[Post]) -> list[Post]:
    """Without most of the plainly harmless posts, from which there is little left to learn."""
    plain = (post.taught and not post.harmful and post.settled_by(post.taught.values()) for post in some)
    return [post for i, (post, idle) in enumerate(zip(some, plain, strict=True)) if not idle or i % _THINNING == 0]
