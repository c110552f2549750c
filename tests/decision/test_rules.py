import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from textsift import UsageError
from textsift.config.loading import load_settings
from textsift.config.settings import Route, RuleSettings
from textsift.decision.rules.rule import Rule, Subject
from textsift.messages.posts import read_post


def rule(**test):
    return Rule.load(RuleSettings(name="r", action="block", **test))


def match(rule, text, markup="none", **fields):
    return rule.test(Subject(read_post({"text": text, **fields}, Route(markup=markup), [], 1)))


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
    "idiot": ["u r an i d i o t", "a i d i o t", "id.iot", "ⓘⓓⓘⓞⓣ", "i.d.i.o.t!", "ídíót", "idiot™"],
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


@given(st.text(st.characters() | st.sampled_from("as. -/:@%xn<>&#'发票。\n"), max_size=60))
def test_no_text_breaks_a_rule(text):
    assert match(TERMS, f"{text}\n\nand blue heron too") is not None
    assert match(DOMAINS, f"{text} bad.example") == "bad.example"
    assert match(DOMAINS, f'<a href="{text}">', "html") in (None, "bad.example")


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfblue heron\r\n\r\n1488\r\n",
        b"blue heron\r1488",
        b"# birds\n  blue heron \t\n#\n1488\n1488\n",
        b'"blue heron"\n\xc2\xa01488',
        b'sep=;\r\n"blue heron";;\r\n;;\r\n1488;;\r\n',
        b"```text\nblue heron,\n1488\n```\n",
    ],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, saved):
    (tmp_path / "list.txt").write_bytes(saved)
    assert rule(terms_file=tmp_path / "list.txt").digest == rule(terms=[1488, "blue heron"]).digest


@pytest.mark.parametrize(
    ("key", "saved", "entries"),
    [
        ("terms", "yes, you\nno, me\n", ["yes, you", "no, me"]),
        ("terms", "1,000\n[deleted]\n;)\n", ["1,000", "[deleted]", ";)"]),
        ("terms", '"1,000"\n', ["1,000"]),
        ("domains", "0.0.0.0\ta.example\nb.example\t# ads\n", ["0.0.0.0\ta.example", "b.example"]),
        ("terms", "- heron # a bird\n- c#\n", ["heron", "c#"]),
    ],
)
def test_a_separator_in_an_entry_makes_no_table(tmp_path, key, saved, entries):
    (tmp_path / "list.txt").write_text(saved)
    assert rule(**{f"{key}_file": tmp_path / "list.txt"}).digest == rule(**{key: entries}).digest


@pytest.mark.parametrize(
    ("key", "saved", "message"),
    [
        ("terms_file", "发票".encode("gbk"), "not UTF-8"),
        ("terms_file", "word".encode("utf-16"), "not UTF-8"),
        ("terms_file", "word".encode("utf-16-le"), "control character in line 1"),
        ("terms_file", "\u200b".encode(), "no visible character"),
        ("terms_file", b'blue heron,a bird\n"yes, you",\n', "several columns, as in 'blue heron,a bird'"),
        ("terms_file", b"1488\t\nblue heron\ta bird\n", "several columns"),
        ("terms_file", b"heron;egret;stork", "several columns"),
        ("terms_file", b"heron, egret, stork", "several columns"),
        ("terms_file", "发票，赌博".encode(), "several columns"),
        ("terms_file", b'[\n  "heron",\n  "egret"\n]', "looks like JSON"),
        ("terms_file", b'"blue\nheron"\n', "a quote that is not closed"),
        ("domains_file", b"good.example/page", "'good.example/page' is no domain"),
        ("domains_file", None, "cannot read"),
    ],
)
def test_a_broken_list_is_refused_by_name(tmp_path, key, saved, message):
    if saved:
        (tmp_path / "list.txt").write_bytes(saved)
    with pytest.raises(UsageError, match=message) as refusal:
        rule(**{key: tmp_path / "list.txt"})
    assert "the rule r" in str(refusal.value) and "list.txt" in str(refusal.value)


def test_a_wrong_rule_is_refused():
    with pytest.raises(UsageError, match="no lookaround"):
        rule(pattern="(?=a)")
    for wrong in ({}, {"terms": ["a"], "pattern": "a"}, {"field": "a"}, {"values": [1]}):
        with pytest.raises(ValidationError):
            rule(**wrong)


def test_a_list_is_relative_to_the_file_that_names_it(tmp_path):
    (tmp_path / "c.toml").write_text('[[rules]]\nname = "a"\naction = "block"\nterms_file = "a.txt"\n')
    assert load_settings(tmp_path / "c.toml").rules[0].terms_file == tmp_path / "a.txt"
