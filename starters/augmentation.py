"""Changes to a post that leave its labels as they are.

Every change is as likely for a harmful post as for a harmless one, so that links, mentions, tags, numbers, length and
punctuation say nothing about a label. The misspellings are those that text preparation cannot undo with certainty.
"""

import random
import re
import string
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from pypinyin import lazy_pinyin

from starters.sources import Post
from textsift.models.text.pieces import WHOLE_BYTES

_EMOJI = "😂🤣😭🙏❤👍🔥😊🙄😅✨🤔👀😡💯🎉😢"
_EMOTES = (
    "[捂脸]",
    "[哈哈]",
    "[doge]",
    "[嘻嘻]",
    "[泪]",
    "[笑哭R]",
    "[赞]",
    "[怒]",
    "[吃瓜]",
    "[爱心]",
    "[汗]",
    "[思考]",
)
_LEET = str.maketrans("aeiost", "431057")
_BURIED = 0.06
_LONGEST_FILLER = 160  # bytes


class Augmenter:
    def __init__(self, posts: Sequence[Post], seed: int) -> None:
        self._random = random.Random(seed)
        self._fillers: dict[bool, list[str]] = {False: [], True: []}  # by whether they are Chinese
        for post in posts:
            if post.clean and not post.harms and len(post.text.encode()) <= _LONGEST_FILLER:
                self._fillers[post.chinese].append(post.text)
        self._sounds: dict[str, str] = {}
        self._homophones: defaultdict[str, list[str]] = defaultdict(list)
        for char in sorted({char for post in posts for char in post.text if "\u4e00" <= char <= "\u9fff"}):
            self._sounds[char] = lazy_pinyin(char)[0]
            self._homophones[self._sounds[char]].append(char)

    def __call__(self, post: Post) -> Post:
        chinese, text = post.chinese, post.text
        changes: list[tuple[float, Callable[[str], str]]] = [
            (0.16, self._respelt) if chinese else (0.12, self._misspelt),
            (0.10, self._unpunctuated),
            (0.10, lambda text: text.rstrip(".。") + self._random.choice(("。", "！", "…") if chinese else ".!")),
            (0.04, lambda text: self._beside(text, self._random.choice(_EMOJI))),
            (0.04, lambda text: self._beside(text, self._tag(chinese))),
            (0.03, lambda text: self._beside(text, str(self._random.randrange(10 ** self._random.randint(1, 11))))),
            (0.07, lambda text: self._beside(text, "@someone " * self._random.choice((1, 1, 1, 2, 4)), first=0.8)),
            (0.06, lambda text: self._beside(text, self._random.choice(_EMOTES)) if chinese else self._addressed(text)),
            (0.04 if "http" in text else 0.12, lambda text: self._beside(text, "https://example.com/a")),
        ]
        for chance, change in changes:
            if self._random.random() < chance:
                text = change(text)
        if self._random.random() < _BURIED:
            return self.buried(replace(post, text=text))
        return replace(post, text=text)

    def _beside(self, text: str, extra: str, first: float = 0.15) -> str:
        return f"{extra} {text}" if self._random.random() < first else f"{text} {extra}"

    def _tag(self, chinese: bool) -> str:
        filler = self._random.choice(self._fillers[chinese])
        if chinese:
            return f"#{filler[:5]}#"
        return "#" + self._random.choice(re.findall("[A-Za-z]{4,}", filler) or ["today"])

    def _addressed(self, text: str) -> str:
        """To a made-up nickname, as in a chat room."""
        word = self._tag(chinese=False)[1:]
        odd = "".join(self._random.choices(string.ascii_lowercase + string.digits, k=self._random.randint(3, 8)))
        name = self._random.choice((odd, word + odd[:2], f"{word}{self._random.randrange(99_999)}"))
        return f"{name}{self._random.choice(':,')} {text}"

    def _unpunctuated(self, text: str) -> str:
        return re.sub(r"[，。！？、；：【】“”]|[,.!?;:](?= |$)", "", text) or text

    def buried(self, post: Post) -> Post:
        """Among up to seven harmless posts, as many as still make one piece for the encoder."""
        parts, chinese = [post.text], post.chinese
        after = self._random.choice((0, 0, 0.5))
        for filler in self._random.choices(self._fillers[chinese], k=self._random.randint(1, 7)):
            if len("。".join([*parts, filler]).encode()) < WHOLE_BYTES:
                parts.insert(len(parts) if self._random.random() < after else 0, filler)
        joint = self._random.choice(("。", "。", "，", " ", "\n") if chinese else (". ", " ", " ", "\n"))
        return replace(post, text=joint.join(parts), topic=None)

    def _misspelt(self, text: str) -> str:
        rate = self._random.choice((0.1, 0.2, 0.4))
        if self._random.random() < 0.15:
            return re.sub(" ", lambda _: "" if self._random.random() < rate else " ", text)
        return re.sub("[A-Za-z]{4,}", lambda w: self._typo(w[0]) if self._random.random() < rate else w[0], text)

    def _typo(self, word: str) -> str:
        at = self._random.randrange(1, len(word) - 1)
        head, char, tail = word[:at], word[at], word[at + 1 :]
        middles = ("", "*", char * 2, char + " ", char + ".", char.translate(_LEET))
        return self._random.choice([head + tail[0] + char + tail[1:], *(head + middle + tail for middle in middles)])

    def _respelt(self, text: str) -> str:
        """Some characters become others of the same sound, or their pinyin. A short post may be all in pinyin."""
        rate, in_pinyin = self._random.choice((0.08, 0.15, 0.3)), self._random.random() < 0.25
        if len(text) < 25 and self._random.random() < 0.08:
            return " ".join(lazy_pinyin(text))

        def other(char: str) -> str:
            sound = self._sounds[char]
            return sound if in_pinyin else self._random.choice(self._homophones[sound])

        return "".join(other(c) if c in self._sounds and self._random.random() < rate else c for c in text)
