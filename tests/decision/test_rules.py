import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from textsift import UsageError
from textsift.config.loading import load_settings
from textsift.config.settings import Route, RuleSettings
from textsift.decision.rules.rule import Rule
from textsift.decision.rules.subject import Subject
from textsift.messages.posts import read_post


def rule(**test):
    return Rule.load(RuleSettings(name="r", action="block", **test))


def match(rule, text, markup="none", **fields):
    found = rule.test(Subject(read_post({"text": text, **fields}, Route(markup=markup), [], 1)))
    return found and found.entry + " (cut)" * found.cuts_words


TERMS = rule(
    terms=[
        *"ass 1488 发票 法轮功 加v c++ a$$hole 🖕 #ad penis hell shit сука cop café 9/11 कम therapists idiot".split(),
        *["blue heron", "the rapist", "賭場"],
    ]
)
FOUND = {
    "ass": [
        "ass",
        "You ASS!",
        "ＡＳＳ",
        "a\u200bs\u00ads",
        "a.s.s",
        "a s s",
        "a-s_s",
        "𝐚𝐬𝐬",
        "аss",
        "这个ass很",
        "bad-ass",
        "kick_ass",
        "a̶s̶s̶",
        "&#97;ss",
        "the ass's",
        "a\ns\ns",
        "a😀s😀s",
        "x " * 5000 + "an ass",
    ],
    "idiot": ["u r an i d i o t", "a i d i o t", "id.iot", "ⓘⓓⓘⓞⓣ", "i.d.i.o.t!", "ídíót", "idiot™", "1d10t", "id1ot"],
    "1488": ["1488", "hail １４８８!", "1-4-8-8", "号码1488啊", "#1488"],
    "blue heron": [
        "Blue  Heron",
        "blue\nheron",
        "blue-heron",
        "#BlueHeron",
        "b.l.u.e h.e.r.o.n",
        "b l u e h e r o n",
        "blue he ron",
        "blue, heron",
        "a blue.heron.",
        "b l u e  h e r o n",
    ],
    "发票": ["代开发票", "代開發票", "发*票", "发 票", "发\u200d票", "发.票", "发🧾票", "发（票）", "发...票"],
    "賭場": ["澳门赌场", "賭|場"],
    "法轮功": ["法，轮，功", "法輪功"],
    "加v": ["加V详聊", "加 v", "加V13800000000"],
    "c++": ["I like C++.", "c++11"],
    "a$$hole": ["A$$HOLE"],
    "🖕": ["you🖕🏻"],
    "#ad": ["nice #AD"],
    "сука": ["Ты СУКА, жду"],
    "café": ["CAFE\u0301"],
    "9/11": ["9/11", "9-11"],
    "कम": ["यह कम है"],
}
INNOCENT = [
    "first class",
    "assess",
    "cl\u200bass",
    "c l a s s",
    "c.l.a.s.s",
    "a s s e t",
    "as soon",
    "was so",
    "it has s",
    "1234",
    "14880",
    "21488",
    "$14.88",
    "14 88",
    "my pen is red",
    "he'll go",
    "he’ll go",
    "he's hit",
    "hello shell",
    "blue herons",
    "The sky is blue. Heron Street is near",
    "my therapist",
    "出发，票价不变",
    "出发。票",
    "加vip",
    "Where's the pen...is it here?",
    "my pen—is it red?",
    "明天出发（票已买好）",
    "明天出发……票还没买",
    "only $19.1488",
    "plan c",
    "a hole",
    "#admin",
    "an ad",
    "call 911",
    "कमी",
    "这是 сор, ж",
    "",
]


@pytest.mark.parametrize(("term", "text"), [(t, x) for t, texts in FOUND.items() for x in texts], ids=lambda t: t[:20])
def test_a_term_is_found_in_disguise(term, text):
    assert match(TERMS, text) == term


@pytest.mark.parametrize(
    "text",
    [
        "an air[b][/b]drop is live",
        "an air§cdrop",
        "an \u202epordria\u202c is live",
        "join #FreeAirdropToday",
        "doɹpɹᴉɐ",
        "an air&cdrop",
        "^1airdrop",
        "air[color=#f00]drop[/color]",
        "\u202eevil pordria",
        "claimYourAirdrop",
    ],
)
def test_a_term_is_found_as_a_reader_sees_it(text):
    assert match(rule(terms=["airdrop"]), text) == "airdrop"


@pytest.mark.parametrize("text", INNOCENT)
def test_a_term_is_not_found_inside_or_across_other_words(text):
    assert match(TERMS, text) is None


DOMAINS = rule(domains=["bad.example", "bücher.example", "xn--fsqu00a.example", "0.0.0.0 ads.example # a tracker"])


@pytest.mark.parametrize(
    "text",
    [
        "https://bad.example",
        "see HTTP://WWW.Bad.Example/a?b",
        "bad.example",
        "(a.b.bad.example).",
        "bad.example:8080/x",
        "https://good.example@bad.example/",
        "https://u:p@bad.example",
        "请访问bad.example了解",
        "https://bad.example请看",
        "ｂａｄ．ｅｘａｍｐｌｅ",
        "bad。example",
        "ba\u200bd.example",
        "https://bad.example./x",
        "https://b%61d.example",
        "[https://good.example/a](https://bad.example)",
        "https://good.example/a,https://bad.example",
        "wait...bad.example",
        "https://good.example/a，https://bad.example",
        "https://bad.example\\@good.example",
        "https://bad.example,@sam",
        "看https://good.example/x和bad.example",
        "link:bad.example",
        "_bad.example_",
        *(f"https://good.example/a{gap}https://bad.example" for gap in ("、", "。", "👉", ")(")),
        "看https://good.example/a，bad.example",
        *(f"https://bad.example{prose}" for prose in ("...and more", "。Thanks", "에서")),
        "www.bad.example请看",
        *(f"log in at https://shop.example{sign}login@bad.example/a" for sign in ",;'()*|[é你@"),
        *(f"[photos]({start}bad.example/a)" for start in ("//", "<//", "//x@", "https:", "https:/", "https:\\\\")),
        *(f"https://bad{dot}example/a" for dot in ("&period;", "&#46;", "&#x2E;", "\\.", "%2e")),
        *(f"hxxps://bad{dot}example/a" for dot in ("[.]", "(.)", "{.}", "[dot]", " (DOT) ", " [.] ", "（点）")),
        *(f"find us at bad{dot}example" for dot in (" dot ", " DOT ", "点", " . ", "[b][/b].", ".§c")),
        "hxxp[://]www[.]bad[.]example。Thanks",
        "\u202eelpmaxe.dab",
        "'bad.example'",
    ],
)
def test_a_domain_matches_a_host_and_its_subdomains(text):
    assert match(DOMAINS, text) == "bad.example"


@pytest.mark.parametrize(
    "text",
    [
        "https://notbad.example",
        "not-bad.example",
        "https://bad.example.org",
        "bad.examples",
        "bad.example-shop.org",
        "https://good.example/bad.example",
        "good.example/x/bad.example",
        "https://good.example/?to=https://bad.example",
        "https://good.example#bad.example",
        "https://bad.example@good.example",
        "sam@bad.example",
        "sam@mail.bad.example",
        "bad.example@good.example",
        "a bad example",
        "bad. Example",
        "sam[at]bad[.]example",
        "good[.]example/bad[.]example",
        "https://good.example/a//bad.example",
        "good.example?q=bad.example",
        "b\u0430d.example",
        "https://good.example/search?q=关于bad.example",
        "https://good.example/维基/bad.example",
        "https://good.example/a_(b),bad.example",
    ],
)
def test_a_domain_matches_no_path_and_no_longer_name(text):
    assert match(DOMAINS, text) is None


def test_a_domain_matches_in_either_spelling_and_as_a_hosts_file_has_it():
    texts = ["https://xn--bcher-kva.example", "BÜCHER.example", "https://例子.example/a", "x.ads.example"]
    assert [match(DOMAINS, text) for text in texts] == [*["bücher.example"] * 2, "xn--fsqu00a.example", "ads.example"]


@pytest.mark.parametrize(
    ("target", "found"),
    [
        ("https://www.bad.example/a", True),
        ("//bad.example", True),
        (" HTTPS:\\\\bad.example", True),
        ("https://ba\nd.example", True),
        ("https://bad&#46;example", True),
        ("https://a b[@bad.example", True),
        ("/bad.example", False),
        ("https://good.example/bad.example", False),
        ("mailto:sam@bad.example", False),
    ],
)
def test_a_domain_is_found_behind_html(target, found):
    assert (match(DOMAINS, f'<a href="{target}">good.example</a>', "html") is not None) == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("I can't.Me neither", None),
        ("I don’t.me too", None),
        ("join 't.me/x'", "t.me"),
        ("join t.Me", "t.me"),
        ("今天就在 坏网站.中国 领取", "坏网站.中国"),
        ("今天就在壞網站.中國领取", "坏网站.中国"),
        ("https://www.坏网站.中国领取", "坏网站.中国"),
        ("快去坏网站[.]中国", "坏网站.中国"),
        ("上例子.example看", "例子.example"),
        ("分清好坏网站.中国人都会", "坏网站.中国 (cut)"),
        ("这是坏网站。中国也有", None),
        ("https://真坏网站.中国", None),
        ("坏网站.中国.example", None),
        ("写信给sam@坏网站.中国", None),
        ("http://3221225985/a", "192.0.2.1"),
        ("http://0xc0.0.2.1", "192.0.2.1"),
        ("at 192.0.2.1", "192.0.2.1"),
        ("it costs 192.513", None),
    ],
)
def test_a_host_is_told_from_prose(text, found):
    assert match(rule(domains=["t.me", "坏网站.中国", "例子.example", "192.0.2.1"]), text) == found


@pytest.mark.parametrize(
    ("term", "found", "not_found"),
    [
        (
            "scam*",
            ["scam", "SCAMMERS!", "s.c.a.m.m.e.r", "sc.ammer", "#StopScammers"],
            ["ascam", "it's camp", "s-camera"],
        ),
        ("*drop", ["drop", "airdrop", "a i r d r o p"], ["drops", "bad rop"]),
        ("*coin*", ["bitcoins", "coin"], ["disco inferno", "taco-in"]),
        ("free coin*", ["free coins", "FREE-COINZ"], ["carefree coins"]),
        ("a$$*", ["a$$hole"], ["ba$$"]),
        ("f***", ["f***"], ["fun", "f**"]),
        ("*黄色", ["金黄色"], []),
    ],
)
def test_a_wildcard_stands_for_more_letters_of_the_word(term, found, not_found):
    assert [match(rule(terms=[term]), text) for text in found + not_found] == [term] * len(found) + [None] * len(
        not_found
    )


@pytest.mark.parametrize(
    ("test", "exceptions", "counted", "excepted"),
    [
        (
            {"terms": ["scam*"]},
            ["scampi", "scamper*", "scam alert", "ScamWatch"],
            ["scampi is a scam", "scam-pi", "scampis", "a scam. Alert the mods"],
            ["ＳＣＡＭＰＩ, scampi", "scampering", "Scam Alert!", "#ScamWatch", "s.c.a.m.p.i"],
        ),
        ({"terms": ["大麻"]}, ["大麻花"], ["卖大麻，花钱就有", "卖大麻 花钱就有", "大麻花和大麻"], ["十八街大麻花"]),
        (
            {"domains": ["bad.example", "例子.中国"]},
            ["help.bad.example", "帮助.例子.中国"],
            ["help.bad.example or bad.example", "nohelp.bad.example"],
            ["https://a.help.bad.example", "请看帮助.例子.中国吧"],
        ),
        ({"pattern": r"555-\d{4}\W?"}, ["202-555-0100"], ["202-555-0100 or 555-0199"], ["请拨 202-555-0100."]),
    ],
)
def test_a_match_inside_an_exception_does_not_count(test, exceptions, counted, excepted):
    listed = rule(**test, **{"except": exceptions})
    assert [text for text in counted + excepted if match(listed, text)] == counted


@pytest.mark.parametrize(
    ("term", "whole", "cut"),
    [
        (
            "发票",
            ["代开发票", "需要发票的找我", "增值税发*票", "提 供 发 票"],
            ["明天出发票价会涨吗", "开发票务系统", "明天出发 票价不变"],
        ),
        ("*发票*", ["代开发票"], ["明天出发票价会涨吗"]),
        ("代购", ["海外代购商", "日本代购"], ["现代购物中心周末人很多"]),
        ("大麻", ["出售大麻叶"], ["十八街大麻花", "惹了大麻烦", "大麻哈鱼"]),
        ("黄色", ["黄色网站"], ["金黄色的麦田"]),
        ("鸡", ["找鸡吗"], ["鸡蛋涨价了"]),
        ("代孕", ["招代孕妈妈"], ["现代孕妇的饮食"]),
    ],
)
def test_a_chinese_match_that_cuts_through_words_says_so(term, whole, cut):
    found = [match(rule(terms=[term]), text) for text in [*whole, f"{cut[0]}，{whole[0]}", *cut]]
    assert found == [term] * (len(whole) + 1) + [f"{term} (cut)"] * len(cut)


def test_a_hosts_file_is_a_list_of_domains(tmp_path):
    lines = [
        "#=====",
        "255.255.255.255\tbroadcasthost",
        "fe80::1%lo0 localhost",
        "127.0.0.1 local",
        "#0.0.0.0 old.example",
    ]
    (tmp_path / "hosts").write_text("\n".join([*lines, "0.0.0.0 a.example 例子.中国 # two"]), encoding="utf-8")
    hosts = rule(domains_file=tmp_path / "hosts")
    texts = ["a.example", "看www.例子.中国", "old.example", "printer.local"]
    assert [match(hosts, text) for text in texts] == ["a.example", "例子.中国", None, None]


def test_a_pattern_sees_the_text_as_sent_its_folded_form_and_its_links():
    code = rule(pattern=r"win\d{3}|[A-Z]{6}")
    assert [match(code, text) for text in ["ＷＩＮ１２３", "a SHOUTS \ud83d", "win12 quiet"]] == [
        "win123",
        "SHOUTS",
        None,
    ]
    assert match(code, '<a href="/win777">here</a>', "html") == "win777"


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert match(rule(pattern="^(a+)+$"), "a" * 30_000 + "!") is None


def test_a_field_is_compared_as_text_and_a_list_by_its_items():
    staff = rule(field="by.id", values=["7", 8, True, "sam"])
    found = [match(staff, "", by={"id": id}) for id in [7, "8", 8.0, True, ["x", "sam"], 1, "Sam", None, {"sam": 1}]]
    assert found == ["7", "8", "8", "true", "sam", None, None, None, None]


def test_an_excepted_value_does_not_count():
    staff = rule(field="by", values=[7, "sam"], **{"except": ["7"]})
    assert [match(staff, "", by=by) for by in (7, "sam", [7, "sam"])] == [None, "sam", "sam"]


@given(st.text(st.characters() | st.sampled_from("as. -/:@%xn<>&#'发票。\n"), max_size=60))
def test_no_text_breaks_a_rule(text):
    assert match(TERMS, f"{text}\n\nand blue heron too") is not None
    assert match(DOMAINS, f"{text} bad.example") == "bad.example"
    assert match(DOMAINS, f'<a href="{text}">', "html") in (None, "bad.example")


def test_a_wrong_rule_is_refused():
    with pytest.raises(UsageError, match="no lookaround"):
        rule(pattern="(?=a)")
    for wrong in ({}, {"terms": ["a"], "pattern": "a"}, {"field": "a"}, {"values": [1]}):
        with pytest.raises(ValidationError):
            rule(**wrong)


def test_a_list_is_relative_to_the_file_that_names_it(tmp_path):
    (tmp_path / "c.toml").write_text(
        '[[rules]]\nname = "a"\naction = "block"\nexcept_file = "b.txt"\nterms_file = "a.txt"\n'
    )
    assert load_settings(tmp_path / "c.toml").rules[0].except_file == tmp_path / "b.txt"
    assert load_settings(tmp_path / "c.toml").rules[0].terms_file == tmp_path / "a.txt"
