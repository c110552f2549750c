"""The table of terms in the manual is true."""

import re

import pytest

from benchmarks.tables import DOCS
from textsift.config.settings import RuleSettings
from textsift.decision.rules.rule import Rule
from textsift.decision.rules.subject import Subject
from textsift.messages.posts import Post

SECTION = (DOCS / "rules.md").read_text(encoding="utf-8").partition("## Terms")[2].partition("## Domains")[0]
ROWS = [[re.findall("`(.*?)`", cell) for cell in line.split("|")[1:4]] for line in re.findall(r"(?m)^\| `.*", SECTION)]


@pytest.mark.parametrize(("terms", "found", "not_found"), ROWS)
def test_a_term_is_found_where_the_manual_says(terms, found, not_found):
    rule = Rule.load(RuleSettings(name="listed", terms=terms, action="block"))
    assert [
        text
        for text in found + not_found
        if (match := rule.test(Subject(Post(1, text, [], {})))) and not match.cuts_words
    ] == found
