import pytest

from tests.decision.test_rules import match, rule
from textsift import UsageError
from textsift.admin.checks import _policy
from textsift.decision.policy import Policy


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfblue heron\r\n\r\n1488\r\n",
        b"blue heron\r1488",
        b"# birds\n  blue heron \t\n#\n1488\n1488\n",
        b'"blue heron"\n\xc2\xa01488',
        b'sep=;\r\n"blue heron";;\r\n;;\r\n1488;;\r\n',
        b"1. blue heron\n2. 1488\n",
        b"(1) blue heron\n(2) 1488\n",
        b"# Birds\n#-----\n- [ ] blue heron\n- [x] 1488\n",
        "1、blue heron；\n2、1488".encode(),
        "•blue heron\n•\t1488".encode(),
        b"```text\nblue heron,\n1488\n```\n",
    ],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, saved):
    (tmp_path / "list.txt").write_bytes(saved)
    assert rule(terms_file=tmp_path / "list.txt").digest == rule(terms=[1488, "blue heron"]).digest


@pytest.mark.parametrize(
    ("key", "saved", "entries"),
    [
        ("terms", '"yes, you"\n"no, me"\n', ["yes, you", "no, me"]),
        (
            "terms",
            "f***\n*drop\n#ad\n1.5\n'tis\n50 cent\n-_-",
            ["f***", "*drop", "#ad", "1.5", "'tis", "50 cent", "-_-"],
        ),
        ("terms", '"1. FC Heron"\n"---"\negret', ["1. FC Heron", "---", "egret"]),
        ("domains", "163.example\n1.example #one, two\n", ["163.example", "1.example"]),
        ("terms", '"1,000"\n[deleted]\n;)\n', ["1,000", "[deleted]", ";)"]),
        (
            "terms",
            "f***\n*drop\n#ad\n1.5\n'tis\n50 cent\n-_-",
            ["f***", "*drop", "#ad", "1.5", "'tis", "50 cent", "-_-"],
        ),
        ("terms", '"1. FC Heron"\n"---"\negret', ["1. FC Heron", "---", "egret"]),
        ("domains", "163.example\n1.example #one, two\n", ["163.example", "1.example"]),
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


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("giveaway, airdrop\npresale, whitelist\n", "line 1 has several columns"),
        ("yes, you\nno, me\n", "line 1 has several columns"),
        ("1,000\n", "line 1 has several columns"),
        ("presale\n\ngiveaway; airdrop\n", "line 3 has several columns"),
        ("giveaway|airdrop|presale\n", "line 1 has several columns"),
        ("| giveaway |\n", "line 1 has several columns"),
        (",giveaway\n", "line 1 has several columns"),
        ("giveaway / airdrop\n", "line 1 has several columns"),
        ("Words we ban\n- giveaway\n- airdrop\n", "line 1 has no bullet or number, as in 'Words we ban'"),
        ("Words we ban:\ngiveaway\n", "line 1 looks like a title"),
        ("1 giveaway\n2 airdrop\n", "line 1 and all after it begin with their number"),
        *((f"giveaway\n{ruled}\n", "line 2 is a ruled line") for ruled in ("---", "=====", "|---|---|", "___")),
        *((f"{a}giveaway{b}\n", "line 1 has marks") for a, b in ("''", "``", "“”", "‘’", "「」", ("**", "**"))),
        ('"giveaway" "airdrop"\n', "line 1 has marks"),
        *((f"{mark}giveaway\n", "line 1 begins like an item") for mark in ("-", "1.", "a) ", "❌ ")),
        ("\\bgiveaway\\b\n", "line 1 looks like a regular expression"),
    ],
)
def test_a_line_that_would_ban_nothing_is_refused_with_its_number(tmp_path, saved, message):
    (tmp_path / "list.txt").write_text(saved, encoding="utf-8")
    with pytest.raises(UsageError, match=message):
        rule(terms_file=tmp_path / "list.txt")


def test_wildcards_and_exceptions_come_from_files_too(tmp_path):
    (tmp_path / "list.txt").write_text("giveaw*\n*drop\n")
    (tmp_path / "except.txt").write_text("- raindrop\n")
    listed = rule(terms_file=tmp_path / "list.txt", except_file=tmp_path / "except.txt")
    assert [match(listed, text) for text in ["a giveaway", "an airdrop", "a raindrop"]] == ["giveaw*", "*drop", None]
    assert listed.digest != rule(terms_file=tmp_path / "list.txt").digest

    (tmp_path / "except.txt").write_text("")
    emptied = rule(terms_file=tmp_path / "list.txt", except_file=tmp_path / "except.txt")
    with pytest.raises(UsageError, match="an empty `except_file`"):
        Policy([], [emptied]).check_may_replace(Policy([], [listed]))


def test_check_shows_how_many_entries_a_list_has_and_the_first_few():
    _, listed, excepted = _policy(Policy([], [rule(terms=list("gfedcba"), **{"except": ["a b"]})]))
    assert "7 listed and 1 excepted" in listed.text and listed.text.endswith(": 'g', 'f', 'e', 'd', 'c', …")
    assert excepted.text == "rule r, except: 'a b'"
