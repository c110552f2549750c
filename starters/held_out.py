"""The real posts that the starters are judged on, by kind. Most come from sources that nothing trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from starters.sources import Post, Split, posts

_MOST = 1500  # of one source

EVERYDAY = {
    "English": ("bluesky-en", "sport-talk-en", "youtube-comments-en", "ubuntu-irc-en", "swap-listings-en"),
    "Chinese": ("douyin-comments-zh", "weibo-reposts-zh", "game-reviews-zh", "tieba-titles-zh"),
}
LONG = ("answers-long-en", "zhihu-answers-zh")
_ENGLISH = ("olid-en", "discord-scam-en", "youtube-comments-en")
_CHINESE = ("camouflage-zh", "weibo-roles-zh", "illicit-telegram-zh", "suicide-risk-zh")


@dataclass(frozen=True)
class Kind:
    name: str
    corpora: Sequence[str]
    harm: str | None = None  # "any", or one harm. With none, the posts are harmless

    def holds(self, post: Post) -> bool:
        """A violation counts only where the model's label and the source's agree."""
        if self.harm is None:
            return post.judged and not post.harmful and not post.disputed
        return post.labelled and not post.disputed and (post.harmful if self.harm == "any" else self.harm in post.harms)

    def texts(self, root: Path, split: Split) -> list[str]:
        found = ([post.text for post in posts(root, corpus, split) if self.holds(post)] for corpus in self.corpora)
        return [text for texts in found for text in texts[:_MOST]]


UNSEEN_SOURCES = [
    Kind("English violations", _ENGLISH, "any"),
    Kind("Chinese violations", _CHINESE, "any"),
    Kind("English harassment", ["olid-en"], "harassment"),
    Kind("English spam", _ENGLISH[1:], "spam"),
    Kind("Chinese harassment", _CHINESE[:2], "harassment"),
    Kind("Chinese spam", ["illicit-telegram-zh"], "spam"),
    Kind("Chinese self-harm", ["suicide-risk-zh"], "self_harm"),
    *(Kind(f"everyday {language} posts", corpora) for language, corpora in EVERYDAY.items()),
    Kind("long harmless texts", LONG),
]
# No source of these kinds can be spared, so they are other rows of sources that the starters learned from.
SEEN_SOURCES = [
    Kind("English self-harm", ["cssrs-en"], "self_harm"),
    Kind("English threats", ["threatgram-en"], "violence"),
    Kind("service notices", ["service-sms-en", "smishx-en"]),
    Kind("classified ads", ["craigslist-en", "listings-zh"]),
    Kind("supportive replies", ["support-replies-en", "support-replies-zh"]),
    Kind("game talk", ["dota-chat-en", "game-forums-en", "esports-danmaku-zh"]),
    Kind("news articles", ["news-long-en", "news-long-zh"]),
]
