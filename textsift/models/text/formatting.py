"""Takes out the codes that forums, games and chat clients turn into formatting, and that a reader never sees.

Nobody says which platform a post is from, so a code could also be shown as it is. Whatever could be a message of its
own, such as a code's argument with several words, therefore stays.
"""

import regex

from textsift.models.text import screens
from textsift.models.text.letters import CHINESE
from textsift.models.text.spelling import is_english
from textsift.models.text.substitution import Text

_INLINE = "b|i|u|s|o|em|strong|strike|del|ins|sub|sup|small|big|mark|span|font|colou?r|size|highlight|glow|spoiler|tt"
_BLOCK = r"quote|code|list|\*|li|[ou]l|center|left|right|align|indent|table|t[rdh]|h[1-6r]|br|img|url|email|noparse"
_ARGUMENT = r"""(?:(?: [a-z]{2,10})?=(?P<argument>[^\[\]<>\n]{0,300}))?"""
_INLINE_TAG = regex.compile(rf"(?i)\[/?(?:{_INLINE}){_ARGUMENT}\]|</?(?:{_INLINE}){_ARGUMENT}>")
_BLOCK_TAG = regex.compile(rf"(?i)\[/?(?:{_BLOCK}){_ARGUMENT}\]")
_SETTING = regex.compile(r"""(?i)["']?(?:[a-z-]+: ?)?(?:[#+-]?[a-z0-9.%]{0,16}|rgba?\([\d,. ]+\));?["']?""")

# Discord's and Slack's, and then those of QQ's bots.
_MENTION = regex.compile(r"<@[!&]?[A-Z0-9]{5,22}>|\[CQ:at,qq=\w{1,16}\]|\[mirai:at:\d{1,16}\]")
_CHANNEL_OR_TIME = regex.compile(r"<#[A-Z0-9]{5,22}>|<t:-?\d{1,13}(?::[a-zA-Z])?>")
_EMOTE_OR_COMMAND = regex.compile(r"<(?:a?:|/)([\w -]{1,64}):\d{5,22}>")
_ATTACHMENT = regex.compile(r"\[(?:CQ|mirai):[a-z]{1,16}([,:][^\[\]]{0,2000})?\]")
_ATTACHMENT_WORDS = regex.compile(r"[^,=:]*[ \p{Han}][^,=]*")

_COLOUR = regex.compile(
    r"\x1b\[[\d;]{0,40}m"  # terminals, and Discord's code blocks
    r"|\x03\d{1,2}(?:,\d{1,2})?"  # IRC
    r"|(?i:[§&]#[0-9a-f]{6}|§[a-fk-orx]|§\d(?=[\p{L}§\[])|(?<!\S)&\d(?=[\p{L}&\[]))"  # Minecraft
    r"|\{#?[0-9A-Fa-f]{6}\}|<#[0-9A-Fa-f]{6}>|\[#[0-9A-Fa-f]{6}\]|\|c[0-9A-Fa-f]{8}"  # other games
)
# Stars that open inside one word and close in another are those of "f**k this sh**t".
_PAIRED = regex.compile(
    r"(?|(\*\*\*?)(?![*_~|`])([^\s*]{1,40})"
    r"|(\*\*\*?(?<![a-zA-Z]\*+)|__|~~|\|\||``?)(?![\s*_~|`])((?:(?!\1).){1,300}+)(?<!\s))\1"
)
_NESTING = 3  # of Markdown's marks

# These also stand in ordinary text, as in "rock&roll", "x^2" and "sh*t".
_DOUBTFUL_COLOUR = regex.compile(r"[&§][0-9a-fk-or](?![a-z_]*=)|\^\d|~[a-z]~")
_DOUBTFUL = regex.compile(rf"{_DOUBTFUL_COLOUR.pattern}|[*_~|`]")
_MARKED_WORD = regex.compile(
    rf"(?<![\p{{L}}\d@/&§^*_~|`])(?:\p{{L}}|{_DOUBTFUL.pattern}){{3,200}}+(?![\d@/]|\.\p{{L}})"
)
_MANY_COLOURS = 4  # in one text, which shows them to be colours


def _argument(tag: "regex.Match[str]") -> str:
    """A colour or a size goes. A link or a quoted name stays, as a word of its own."""
    return "" if _SETTING.fullmatch(argument := tag["argument"] or "") else f" {argument} "


def _without_marks(word: "regex.Match[str]") -> str:
    """If that leaves a word. Between Chinese characters a later step takes out the single marks."""
    if CHINESE.search(word[0]):
        return _DOUBTFUL_COLOUR.sub("", word[0])
    bare = _DOUBTFUL.sub("", word[0])
    return bare if len(bare) > 2 and is_english(bare.lower()) else word[0]


def remove(text: Text) -> None:
    """BBCode, inline HTML, colour codes, Markdown's marks, and the codes of Discord, Slack and QQ."""
    if "[" in text.text or "<" in text.text:
        text.sub(_INLINE_TAG, _argument)
        text.sub(_BLOCK_TAG, lambda tag: _argument(tag) or " ")
        text.sub(_MENTION, " @user ")
        text.sub(_EMOTE_OR_COMMAND, lambda code: f" {code[1].replace('_', ' ')} ")
        text.sub(_ATTACHMENT, lambda code: " ".join(["", *_ATTACHMENT_WORDS.findall(code[1] or ""), ""]))
    if not screens.FORMATTING.search(text.text):
        return
    text.sub(_COLOUR, "")
    text.sub(_CHANNEL_OR_TIME, " ")
    if len(_DOUBTFUL_COLOUR.findall(text.text)) >= _MANY_COLOURS:
        text.sub(_DOUBTFUL_COLOUR, "")
    if _DOUBTFUL.search(text.text):
        text.sub(_MARKED_WORD, lambda word: word[0] if word[0].isalpha() else _without_marks(word))
    for _ in range(_NESTING):
        text.sub(_PAIRED, lambda pair: pair[2])
