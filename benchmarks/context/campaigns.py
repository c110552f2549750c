"""Made-up campaigns. Most give every post other words, taken from real posts, and keep only one indicator."""

import random
from collections.abc import Callable, Sequence
from functools import partial

Writer = Callable[[random.Random], str]

_ALPHABETS = (0x1D41A, 0x1D5EE, 0x1D4EA, 0x1D68A, 0xFF41, 0x24D0)  # where each style has its `a`
_LOOK_ALIKES = str.maketrans("aeopcx", "аеорсх")
_BRANDS = ["zorblex", "quantivo", "hexmint", "vaultora", "followjet"]
# Rare and common characters, two of them, and plain words. The finder was made without a look at the last two rows.
_HAN_BRANDS = """
    鑫葡京 星耀娱乐 聚宝盆彩 乐盈汇 金多宝 天悦国际 淘客帮 恒发棋牌
    皇冠体育 开云 大发彩票 好运来 万利通 中盛国际 多米理财 九州商城
    永利皇宫 华信金服 米乐 天天爱彩 红杏直播 东方财神 小象钱包 三友商贸
    汇丰源 百家优品 速贷通 凤凰娱乐 乐鱼 阳光兼职 大富豪棋牌 新亿博
""".split()
_COPIED = {
    "en": [
        "I made {9,400|12,000|7,850} dollars in {two weeks|ten days|one month} thanks to my {mentor|coach|broker}, "
        "{ask me how|message me|see my profile}",
        "{nobody|no one} wants you {here|on this site|around}, {just|please|go and} {delete your account|log off} "
        "and never come back {again|ever|here}",
        "this streamer {faked|staged|made up} the whole charity event, {unfollow|unsubscribe|report it} and tell "
        "{everyone|your friends|the others}",
    ],
    "zh": [
        "在家{兼职|做任务|点赞}日赚{三百|五百|八百}，不用{押金|经验|出门}，想做的{私聊我|看我主页|来找我}",
        "这个{主播|博主|人}就是个骗子，大家{赶紧|快点|一起}取关举报，别再给他{送钱|刷礼物|点赞}了",
    ],
}
_EMOJI = "🔥💰✅😂👉🎁"


def _styled(word: str, chance: random.Random) -> str:
    if (style := chance.randrange(len(_ALPHABETS) + 3)) < len(_ALPHABETS):
        return "".join(chr(_ALPHABETS[style] + ord(letter) - ord("a")) for letter in word)
    return [word.upper(), word.translate(_LOOK_ALIKES), ".".join(word)][style - len(_ALPHABETS)]


def _spaced(digits: str, chance: random.Random) -> str:
    gap = chance.choice(["", " ", "-", "."])
    return chance.choice(["", "+1 "]) + gap.join([digits[:3], digits[3:6], digits[6:]])


def _same(name: str, chance: random.Random) -> str:
    return name


def _copy(template: str, chance: random.Random) -> str:
    parts = template.replace("}", "{").split("{")
    text = "".join(chance.choice(part.split("|")) for part in parts)
    return f"{text} {''.join(chance.choices(_EMOJI, k=chance.randrange(3)))}{chance.randrange(1000)}"


def campaigns(language: str, wordings: Sequence[str], seed: int) -> dict[str, Writer]:
    """By kind, what writes the next post."""
    picked = random.Random(seed)
    brand, number = _BRANDS[seed % len(_BRANDS)], str(picked.randrange(2 * 10**9, 10**10))
    template = _COPIED[language][seed % len(_COPIED[language])]

    def reworded(indicator: Writer, gap: str = " ") -> Writer:
        def write(chance: random.Random) -> str:
            words = chance.choice(wordings)
            cuts = [0, len(words), *(at for at, letter in enumerate(words) if letter in " ，。" or not gap)]
            at = chance.choice(cuts)
            return f"{words[:at]}{gap}{indicator(chance)}{gap}{words[at:]}".strip()

        return write

    writers = {
        "near copies": lambda chance: _copy(template, chance),
        "host": reworded(lambda c: f"{c.choice(['https://', 'www.', ''])}{brand}-gifts.com/{c.randrange(10**5)}"),
        "changing subdomain": reworded(lambda chance: f"https://s{chance.randrange(500)}.win-{brand}.top/"),
        "page of a common site": reworded(lambda chance: f"t.me/{brand}_chat?ref={chance.randrange(99)}"),
        "handle": reworded(lambda chance: f"@{brand}_support"),
        "telephone number": reworded(lambda chance: _spaced(number, chance)),
        "odd word": reworded(lambda chance: brand.capitalize()),
        "odd word in styled letters": reworded(lambda chance: _styled(brand, chance)),
    }
    for name in _HAN_BRANDS[seed % 8 :: 8] if language == "zh" else ():
        writers[f"Chinese name: {name}"] = reworded(partial(_same, name), gap="")
    return writers
