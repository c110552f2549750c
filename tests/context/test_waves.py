"""Which posts are found to belong together."""

import random
from collections import Counter

import pytest

from benchmarks.context.campaigns import campaigns
from tests.context.conftest import observe, post, tracker_of
from textsift.config.settings import Route
from textsift.context.indicators import traits_of
from textsift.decision.rules.subject import Subject
from textsift.messages.posts import read_post
from textsift.models.text.spelling import vocabulary


def indicators(text, markup="none"):
    (traits,) = traits_of([Subject(read_post({"text": text}, Route(markup=markup), [], 1))])
    return {*traits.indicators, *traits.runs.keys}


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "https://www.gifts.example/a",
            "GIFTS.example",
            "gifts[.]example",
            "快来ｇｉｆｔｓ．ｅｘａｍｐｌｅ领取",
            "gifts dot example",
        ],
        ["https://a1.prizes.co.uk", "b2.prizes.co.uk/x"],
        ["https://t.me/Bargains?ref=1", "join t.me/bargains!"],
        [
            "https://www.youtube.com/watch?feature=x&v=abc_12",
            "m.youtube.com/watch?v=abc_12&t=5",
            "(youtube.com/watch?v=abc_12&list=7)",
            '<a href="http://youtube.com/watch?t=5&amp;v=abc_12">',
        ],
        ["ask @lucky_star.", "加我@Lucky_Star好吗", "tg: lucky_star"],
        ["call +1 (555) 010-4477", "555.010.4477", "电话五五五〇一〇四四七七", "５５５ ０１０ ４４７７"],
        [
            "try Zorblex",
            "try 𝓩𝓸𝓻𝓫𝓵𝓮𝔁",
            "ᴢᴏʀʙʟᴇx",
            "try zоrblех",
            "z0rb1ex",
            "try Z O R B L E X",
            "zor\u200bblex",
            "zorblex.io",
        ],
        ["try 🇿🇴🇷🇧🇱🇪🇽", "🅩🅞🅡🅑🅛🅔🅧 is good", "就用zorblex吧", "#zorblex", "word " * 2000 + "zórblex"],
        ["join 𝐠𝐨𝐥𝐝𝐞𝐧 now", "𝗴𝗼𝗹𝗱𝗲𝗻 pays"],
        ["快来鑫葡京玩", "我在鑫.葡.京赢了"],
    ],
)
def test_spellings_of_an_indicator_are_the_same(spellings):
    assert set.intersection(*map(indicators, spellings))


@pytest.mark.parametrize("name", ["金多宝", "皇冠体育", "开云", "中盛国际"])
def test_a_plain_chinese_name_makes_a_wave_among_odder_runs_and_is_shown(name):
    chance = random.Random(0)
    noise = ["".join(chr(chance.randrange(0x8000, 0x9000)) for _ in range(12)) for _ in range(5)]
    *_, last = observe(tracker_of(), [post(f"{text}的{name}了", i) for i, text in enumerate(noise)])
    assert last.announcement["kind"] == "word" and last.announcement["indicator"] in name


def test_a_link_behind_markup_counts():
    assert "gifts.example" in indicators('<a href="https://gifts.example/1">here</a>', "html")


@pytest.mark.parametrize(
    "text",
    [
        "what a lovely morning, see you on youtube.com",
        "on 2024-05-17 at 10:30 it cost 1500000, lol 66666666",
        "sooooo good hahahahahaha",
        "muchas gracias amigos, nos vemos mañana temprano",
        "write to me@example",
        "我们都是中国人，哈哈哈哈",
        "卧槽，这个评论区很好",
    ],
)
def test_what_everybody_writes_is_no_indicator(text):
    assert indicators(text) == set()


def test_other_pages_of_a_common_site_and_bare_links_do_not_belong_together():
    posts = [post(f"https://youtu.be/video{i}", i) for i in range(9)] + [post(f"@name{i}", i) for i in range(9)]
    assert not any("wave" in context.message for context in observe(tracker_of(), posts))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_each_kind_of_campaign_is_found_among_strangers(language):
    chance, words = random.Random(0), sorted(vocabulary())
    if language == "zh":
        words = "我们 今天 觉得 这个 比赛 非常 好看 朋友 一起 吃饭 学校 工作 天气 不错 明天 电影 喜欢 大家".split()
    sentences = [("，" if language == "zh" else " ").join(chance.sample(words, 7)) for _ in range(1500)]
    for kind, write in campaigns(language, sentences[200:], 0).items():
        rows = [(write(chance), True) for _ in range(60)] + [(text, False) for text in sentences[:200]]
        chance.shuffle(rows)
        contexts = observe(tracker_of(), [post(text, i, i) for i, (text, _) in enumerate(rows)])
        ids = [
            (context.message.get("wave", {}).get("id"), ours) for context, (_, ours) in zip(contexts, rows, strict=True)
        ]
        found = dict(Counter([id for id, ours in ids if ours and id][6:]).most_common(3))
        assert sum(found.values()) >= 40 and not [id for id, ours in ids if not ours and id in found], kind
