import hashlib
import re
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textsift.models.text import screens, spelling
from textsift.models.text.ngrams import HAN_COUNT, NgramCounter, find_ngrams
from textsift.models.text.normalise import VERSIONS, normalise, trace
from textsift.models.text.pieces import MAX_CHARACTERS, MAX_LINES, WHOLE_BYTES, capped, chunks, lines, sentences
from textsift.models.topic.terms import TermCounter, terms_of


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("fr\u200bee\u00ad ca\u202esh\x07", "free cash"),
        ("f\u200dr\u200ce\ufe0fe", "free"),
        ("hi\0claim", "hi claim"),
        ("ＦＲＥＥ 𝐜𝐚𝐬𝐡 ⓝⓞⓦ 🆆🅸🅽", "free cash now win"),
        ("ꜰʀᴇᴇ ᴄᴀꜱʜ", "free cash"),
        ("frее саsh рау", "free cash pay"),  # Cyrillic letters
        ("f̶r̶e̶e̶ cafe\u0301", "free café"),
        ("f.r.e.e c.a.s.h i.n 2", "free cash in 0"),
        (" ".join("free cash, now"), "free cash, now"),
        ("免*费*领 取", "免费领取"),
        ("代開發票", "代开发票"),
        ("&#102;ree &amp;lt;3<br />now", "free <0\nnow"),
        ("看https://a.example/x?y=1。好 www.b.example.", "看http。好 http."),
        ("@Some_One mail a@b.example", "@user mail a@b.example"),
        ("call ０７７①②", "call 00000"),
        ("sale \ud83d", "sale"),
        ("wow!!!!!!!! \r\n\r\n ok", "wow!!!\nok"),
    ],
)
def test_version_1_undoes_these_disguises(text, plain):
    assert normalise(text, 1) == plain


@pytest.mark.parametrize(
    "text", ["👨‍👩‍👧 👩🏽‍💻 ❤️ 🏳️‍🌈", "می‌خواهم", "क्‍ष", "привет, как дела", "naïve café", "u r a star", "好。不错"]
)
def test_version_1_leaves_honest_text_alone(text):
    assert normalise(text, 1) == text


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("fr\u200bee ＣＡＳＨ frее f.r.e.e 免*费*領 取 &#102;ree ０７①", "free cash free free 免费领取 free 000"),
        ("g3t 0ut, y0u u53l355 cl0wn", "get out, you useless clown"),
        ("what an a$$hole, such bull$hit", "what an asshole, such bullshit"),
        ("k1ll th3m 4ll, 17 15 71m3", "kill them all, it is time"),
        ("c*l-a.i_m y.o-u_r p/r|i~z+e n.o-w", "claim your prize now"),
        ("d🔥i🔥e, 骗.子*去-死", "die, 骗子去死"),
        ("nob ody li kes yo u, lo ser", "nobody likes you, loser"),
        ("nobodylikesyouloser #killthemall", "nobody likes you loser #kill them all"),
        ("you are stuuuupid", "you are stupid"),
        ("уσυ αяє ѕтυριԃ", "you are stupid"),
        ("ƒrєє ɱօղҽყ", "free money"),
        ("🇼 🇮 🇳 🇸 now", "wins now"),
        ("you 🖕🖕🖕", "you 🖕 hand middle finger"),
        ("❤️ and 🔪, ❤️", "❤ heart and 🔪 hocho , ❤"),
        ("你个煞笔，nmsl，加薇信", "你个傻逼,你妈死了,加微信"),
        ("see shop.example/a?b=1, bit.ly/x3 or news.example.", "see http, http or http."),
    ],
)
def test_version_2_undoes_more(text, plain):
    assert normalise(text) == plain


@pytest.mark.parametrize(
    "text",
    [
        "the pen is blue, and the therapist is in",
        "emily dickinson never saw scunthorpe",
        "an mp3 on my ps4 at 5am, the 1st of 10 for $100",
        "i was done.it took all day",
        "no te quiero, las personas son así",
        "привет, как дела",
        "γεια σου κόσμε",
        "iphoneを買った",
        "می‌خواهم",
        "naïve café",
        "长沙比武汉热,尼玛说辣鸡翅好吃[哼][哼][哼]",
    ],
)
def test_version_2_leaves_honest_text_as_version_1_does(text):
    assert normalise(text) == normalise(text, 1)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("ʇoᴉpᴉ uɐ ǝɹɐ noʎ", "you are an idiot"),
        ("@kit ꓕOIᗡI ∩O⅄", "@user you idiot"),
        ("ʎon ɐɹǝ sʇndᴉp", "you are stupid"),
        ("well \u202eresol a era uoy\u202c mate", "well you are a loser mate"),
        ("\u202e逼傻个是你", "你是个傻逼\n逼傻个是你"),
        ("st**up**id id*io*t", "stupid idiot"),
        ("***du***mb ~~**lo**~~ser ||c||||o||||w||", "dumb loser cow"),
        ("傻**逼**", "傻逼"),
        ("i[b]d[/b]i[COLOR=#ff0000]o[/COLOR]t", "idiot"),
        ("k<b>i</b>ll", "kill"),
        ("[url=https://a.example/x]my shop[/url]", "http my shop"),
        ("[color=you are an idiot]hello[/color]", "you are an idiot hello"),
        ("&cyou id&ciot", "you idiot"),
        ("§cl§6o§es§aer", "loser"),
        ("^1you ^2are ^3dumb", "you are dumb"),
        ("\x0304id\x0305iot \x1b[31mloser", "idiot loser"),
        ("傻&c逼", "傻逼"),
        ("#KillThemAll #burn_it_down", "#kill them all #burn it down"),
        ("<@!100000000000000001> <:middle_finger:100000000000000002> <t:1767222000:R>", "@user middle finger"),
        ("[CQ:at,qq=10001][CQ:image,file=a1.jpg]好", "@user 好"),
        ("[CQ:share,url=a1,title=你是傻逼]", "你是傻逼"),
    ],
)
def test_version_3_reads_a_text_as_it_is_shown(text, plain):
    assert normalise(text, 3) == trace(text, 3).text == plain
    assert normalise(text, 2) != plain


@pytest.mark.parametrize(
    "text",
    [
        "Q&A at 6, then R&D, see §4",
        "mom&dad like rock&roll",
        "f**k this sh**t, f*ck",
        "x^2 + claim_reward(user)",
        "my iPhone, YouTube and sTuPiD",
        "https://a.example/AbcDefGhi?a=1&b=2&c=3&d=4&e=5 @SomeOne",
        "The sign said \u202eשלום\u202c",
        "\u202eyou are a loser",
        "it is said /ɹɛd/",
        "[sic] a <3 b [1]",
    ],
)
def test_version_3_leaves_honest_text_as_version_2_does(text):
    assert normalise(text, 3) == normalise(text, 2)


def test_a_word_of_a_reversed_run_leads_back_to_all_of_the_run():
    traced = trace("hi \u202eresol uoy\u202c bye")
    start = traced.text.index("loser")
    assert traced.original_span((start, start + 5)) == (3, 13)


def test_the_vocabulary_of_version_2_never_changes():
    words = Path(spelling.__file__).with_name("english-vocabulary.txt").read_text().split()
    assert hashlib.sha256(" ".join(words).encode()).hexdigest()[:16] == "80b32ce5fa26ed64"


def test_emoji_names_cannot_make_a_text_much_longer():
    text = "".join(map(chr, range(0x1F400, 0x1F4F0))) * 20
    assert len(normalise(text)) < 1.3 * len(text)


def test_spans_lead_back_to_the_original():
    original = "\u200b &amp; ＷＩＮ c.a.s.h at http://x.example now"
    traced = trace(original)

    def source(word):
        start = traced.text.index(word)
        return original[slice(*traced.original_span((start, start + len(word))))]

    assert [source(word) for word in ("&", "win", "cash", "http", "now")] == [
        "&amp;",
        "ＷＩＮ",
        "c.a.s.h",
        "http://x.example",
        "now",
    ]


def test_spans_lead_back_through_mended_words():
    original = "nob ody li kes y0u, youarealoser 🖕"
    traced = trace(original)
    spans = [traced.original_span(match.span()) for match in re.finditer("nobody|likes|are|loser|finger", traced.text)]
    assert [original[start:end] for start, end in spans] == ["nob ody", "li kes", "are", "loser", "🖕"]


@pytest.mark.parametrize("version", VERSIONS)
@given(
    st.lists(
        st.text(st.characters(), max_size=4)
        | st.sampled_from(["y0u ", "idi ot ", "ihateyou", "a-b_c", "😀", "煞笔", "x.com"])
        | st.sampled_from(["a.b.c", "&amp;", " ", "發", "\u200d", "@ab", "е\u0301"])
    )
)
def test_tracing_changes_nothing_and_keeps_order(version, parts):
    text = "".join(parts)
    traced = trace(text, version)
    assert traced.text == normalise(text, version)
    assert len(traced.origins) == len(traced.text)
    assert traced.origins == sorted(traced.origins)
    assert all(0 <= start < end <= len(text) for start, end in traced.origins)


@given(st.lists(st.sampled_from(["word ", "x" * 70, "哈" * 50, "end. ", "。", "\n", "😀"]), max_size=120))
def test_chunks_cover_a_text_and_fit_the_encoder(parts):
    text = "".join(parts)
    assert "".join(text[a:b] for a, b in chunks(text)) == text
    assert all(len(text[a:b].encode()) <= WHOLE_BYTES for a, b in chunks(text) + lines(text))


def test_chunks_end_with_sentences():
    text = "This one is harmless, and long enough. " * 30
    assert all(text[a:b].endswith("enough. ") for a, b in chunks(text))


@given(st.lists(st.sampled_from(["word ", "x" * 70, "哈" * 50, "end. ", "。", "\n", "😀"]), max_size=120))
def test_sentences_leave_out_only_spaces_and_keep_to_their_size(parts):
    text = "".join(parts)
    found = [text[a:b] for a, b in sentences(text, 100)]
    assert all(0 < len(sentence.encode()) <= 100 for sentence in found)
    if len(text.encode()) > WHOLE_BYTES:
        assert "".join("".join(found).split()) == "".join(text.split())


def test_only_a_text_that_could_hide_a_sentence_is_cut_into_them():
    assert sentences("what a day. we won! did you see it?", 100) == []
    text = "see you at lunch\n" * 7 + "hi. version 0.0 is out! 今天天气很好。走吧?"
    assert [text[a:b] for a, b in sentences(text, 100)][6:] == [
        "see you at lunch",
        "hi. version 0.0 is out!",
        "今天天气很好。",
        "走吧?",
    ]


def test_the_caps():
    assert len(capped("a" * (MAX_CHARACTERS + 1))) == MAX_CHARACTERS
    assert capped("a\n" * MAX_LINES) == "a\n" * MAX_LINES
    assert capped("a\n" * MAX_LINES + "b") == "a\n" * MAX_LINES


_PIECES = [
    *"abiou  \n.-*_'’[@$!0135,/好票加我草泥马。·〇Σаé\u0301😡🇦Ａ\t",
    *"** || ~~ ` &c § ^1 [b] <i> Up UP # ɐ \u202e".split(),
    *"sha bi tmd vx .com st up id 傻 逼 zi 杀".split(),
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=5).flatmap(lambda some: st.lists(st.sampled_from(some))))
def test_the_screens_hide_nothing_from_the_steps_behind_them(pieces):
    assert_unscreened_is_the_same("".join(pieces))


def test_nor_do_they_hide_a_disguise():
    spellings = "煞笔 啥逼 傻b 好shabi 艹泥马 操尼玛 好cnm 好nmsl 泥马死了 好mdzz 好tmd 特马的 脑蚕"
    spellings += " nao残 jian人 贱ren biao子 表砸"
    others = "zi杀 自sha 自鲨 嶶信 v信 加我vx fa票 发piao 发瞟 f.r.e.e s-t.u_p*i.d l0ser 4ss @ss1 a.cn/x 发*票 🇦ss"
    for text in [*spellings.split(), *others.split(), "f r e e", "发 票 代 开"]:
        assert_unscreened_is_the_same(text)


def assert_unscreened_is_the_same(text):
    screened = normalise(text)
    with mock.patch.multiple(screens, **{name: re.compile("") for name in vars(screens) if re.match("[A-Z]", name)}):
        assert normalise(text) == screened


SOME_TEXTS = st.lists(st.text("ab 足球发票䷀😡", max_size=12), min_size=1, max_size=5)


@given(SOME_TEXTS, SOME_TEXTS)
def test_ngrams_counted_for_a_window_are_those_of_each_text_alone(first, second):
    syllables, counter = (np.arange(HAN_COUNT) % 3).astype(np.int16), NgramCounter()
    for texts in (first, second + first[::-1]):
        found = counter.count(texts, syllables.tobytes())
        alone = [sorted(Counter(find_ngrams([text], syllables).buckets.tolist()).items()) for text in texts]
        assert found.lengths.tolist() == list(map(len, alone))
        assert list(zip(found.buckets, found.counts, strict=True)) == [pair for pairs in alone for pair in pairs]


@given(SOME_TEXTS)
def test_so_are_the_terms(texts):
    vocabulary = ["ab", "足球", "球", "票发", "发", "bb", "足足"]
    expected = [[terms_of(text, "grams").count(term) for term in vocabulary] for text in texts]
    assert TermCounter(vocabulary, "grams").count(texts).toarray().tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@youareaworthlessuglymoron", "@ you are a worthless ugly moron"),
        ("you'reaworthlessuglymoron", "you're a worthless ugly moron"),
        ("thanks @thegardencentreteam", "thanks @user"),
    ],
)
def test_words_run_together_do_not_vanish_into_a_mention_or_an_ending(text, expected):
    assert normalise(text) == expected
