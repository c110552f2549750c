"""Quick tests of whether a step of the normalisation could change a text.

A screen must match every text that its step would change, and should match few others. They use `re`, which is about
ten times as fast as `regex` when a pattern begins with a set of characters, but which knows no scripts.
"""

import re

_LETTERS = "a-z\\u4e00-\\u9fff"  # the commonest, which are certainly no separators
_SIGN = r"[^ -/:-@\[-`{-~]"  # may be a letter or a digit

INDICATOR = re.compile("[\U0001f1e6-\U0001f1ff]")
FORMATTING = re.compile(r"[\x1b\x03§&{<\[^*_~|`]")
CAMEL_CASE = re.compile("[A-Z](?:(?<=[a-z0-9].)|[A-Z][a-z][a-z])")
NOT_PRINTABLE_ASCII = re.compile("[^ -~]")
UNUSUAL = re.compile("[^\n -~\u4e00-\u9fff£·—‘’“”、。《》「」【】]")
# One sign between two marks, or two between three spaces.
SPELT_OUT = re.compile(f"[^{_LETTERS}0-9]{_SIGN}(?:(?<! .)[^{_LETTERS}0-9 ]| {_SIGN} )")
BARE_LINK = re.compile(r"\.[a-z][a-z]")
# A digit or a sign beside a letter, except the @ that begins a mention.
LEET = re.compile(r"[0-9@$!](?:(?<=[a-z][0-9@$])|(?<! @)(?<!\A@)[a-z])")
BETWEEN_HAN = re.compile(r"[ *_|/\\^~+=.·•`'-][^\0-\x7f]")
# Some part of each spelling in `sound_alikes.py`.
_PARTS = "煞 逼 傻 草 艹 肏 曹 槽 操 死了 马的 脑 贱 婊 砸 杀 鲨 薇 嶶 溦 徽 v信 加 票 瞟"
_LATIN_PARTS = "sha cnm caonima nmsl mdzz tmd nao jian biao piao"
SOUND_ALIKE = re.compile("|".join(f"{_PARTS} {_LATIN_PARTS}".split()))
