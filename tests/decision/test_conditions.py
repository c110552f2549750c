import tomllib
from types import SimpleNamespace

import pytest

from textsift import UsageError
from textsift.config.settings import Route, Settings
from textsift.decision.policy import Policy
from textsift.decision.thresholds import Threshold, idle_thresholds
from textsift.evaluation.entries import as_toml
from textsift.evaluation.sample import Sample, Scored
from textsift.messages.json_text import from_json
from textsift.messages.posts import read_post
from textsift.models.results import Classification

MANIFESTS = {
    "spam": SimpleNamespace(kind="spam", labels=["ham", "spam"], policy=None),
    "labels": SimpleNamespace(kind="labels", labels=["violence", "hate"], policy=None),
}
NEW_ACCOUNT = "post.account_days < 2 && size(links) > 0 && scores.spam.spam > 0.2"
ARENA = {"model": "labels", "label": "violence", "when": 'channel == "arena"', "review": 0.9}


def policy_of(when=None, policy=None, **rule):
    rules = [{"name": "tried", "when": when, "action": "review"} | rule] if when else []
    return Policy.load(Settings(rules=rules, policy=policy), MANIFESTS)


def judged(text="hi", spam=0.3, violence=0.0, hate=0.0, **fields):
    labels = dict(sorted({"violence": violence, "hate": hate}.items(), key=lambda pair: -pair[1]))
    scores = {"spam": {"spam": spam}, "labels": labels}
    return Classification(False, {}, scores), read_post({"text": text, **fields}, Route(), list(scores), 1)


@pytest.mark.parametrize(
    ("post", "action"),
    [
        ({"text": "see shop.example", "account_days": 1}, "review"),
        ({"text": "see https://intranet/a", "account_days": 0.5}, "review"),
        ({"text": "see shop.example", "account_days": 2}, "allow"),
        ({"text": "see notes.txt, fine.thanks for 1.50", "account_days": 1}, "allow"),
        ({"text": "see shop.example", "account_days": 1, "spam": 0.1}, "allow"),
    ],
)
def test_a_new_account_with_a_link(post, action):
    verdict = policy_of(NEW_ACCOUNT).decide(*judged(**post))
    assert (verdict.action, verdict.failed) == (action, [])
    assert verdict.because == [{"rule": "tried", "match": NEW_ACCOUNT}] * (action == "review")


def test_a_rule_with_a_test_and_a_condition_needs_both():
    policy = policy_of('route == "posts" && channel == "7"', terms=["heron"])
    posts = [judged("a heron", channel=7), judged("a heron", channel=8), judged("a heron"), judged("hi", channel=7)]
    assert [policy.decide(*post).because for post in posts] == [[{"rule": "tried", "match": "heron"}], [], [], []]


@pytest.mark.parametrize(
    "when",
    [
        "post.missing < 2",
        "!(post.text < 2)",
        "post.text",
        "wave.flagged * 2 >= wave.posts",
        "author.posts < 2",
        "post.many.all(a, post.many.all(b, post.many.all(c, true)))",
    ],
)
def test_a_condition_that_fails_is_false_and_is_named(when):
    verdict = policy_of(when).decide(*judged(many=list(range(1000))))
    assert (verdict.action, verdict.failed) == ("allow", ["tried"])


def test_odd_values_neither_break_a_condition_nor_hide_text_from_it():
    fields = from_json('{"id2": 123456789012345678901234567890, "at": 1700000000.123456789, "\\ud800": "\\ud800"}')
    when = 'size(post) == 4 && post.id2 > 1 && post.at > 1 && text.lowerAscii().contains("heron")'
    assert policy_of(when).decide(*judged("\0\ud800 HERON", **fields)).action == "review"


@pytest.mark.parametrize(
    ("when", "problem", "marked"),
    [
        ("post.age < < 2", "Syntax error", "< 2"),
        ('true &&\n chanel == "a"', "undeclared reference to 'chanel'", "chanel"),
        ("text > 2", "no matching overload", "> 2"),
        ("true && author.flags > 2", "author has no 'flags'; it has posts, flagged", "flags"),
        ("scores.spma.spam > 0", "scores has no 'spma'", "spma"),
        ("scores.spam.junk > 0", "scores.spam has no 'junk'; it has ham, spam", "junk"),
        ('has(post.a) && text.matches("(?<=a)b")', "invalid regular expression", '"(?<=a)b"'),
    ],
)
def test_a_wrong_condition_is_refused_with_a_mark_under_the_fault(when, problem, marked):
    with pytest.raises(UsageError, match="the rule tried: its `when` is wrong") as refusal:
        policy_of(when)
    told, line, mark = str(refusal.value).splitlines()[:3]
    assert problem in told and line[mark.index("^") :].startswith(marked)


def test_only_a_truth_is_a_condition_and_only_a_variable_is_checked():
    with pytest.raises(UsageError, match=r"policy\[0\]: .* gives int"):
        policy_of(policy=[ARENA | {"when": "size(text)"}])
    policy = policy_of('post.author.role == "wave.x" && author.size() == 0 // or scores.nothing')
    assert policy.decide(*judged(author={"role": "wave.x"})).action == "review"


@pytest.mark.parametrize("others", [[], [{"model": "labels", "review": 0.5}]], ids=["defaults", "given"])
def test_where_an_entry_holds_it_replaces_the_others_for_its_label(others):
    policy = policy_of(policy=[*others, ARENA])
    posts = [{"violence": 0.8}, {"violence": 0.8, "channel": "arena"}, {"hate": 0.8, "channel": "arena"}]
    assert [policy.decide(*judged(**post)).action for post in posts] == ["review", "allow", "review"]
    (cause,) = policy.decide(*judged(violence=0.95, channel="arena")).because
    assert (cause["threshold"], cause["when"]) == (0.9, ARENA["when"])
    assert list(idle_thresholds(policy.thresholds)) == []


def test_a_condition_is_part_of_the_digest():
    policies = [policy_of(when, terms=["a"]) for when in ("true", "false")] + [policy_of(policy=[ARENA]), policy_of()]
    assert len({policy.digest for policy in policies}) == 4


def test_fitting_thresholds_obeys_conditions_and_can_print_them():
    policy = policy_of("scores.labels.hate > 0.1", [ARENA])
    found, posts = zip(judged(violence=0.8), judged(violence=0.8, channel="arena"), judged(hate=0.2), strict=True)
    assert Scored(Sample(posts), found, policy).actions([Threshold("labels", review=0.7)]).tolist() == [1, 0, 1]
    assert tomllib.loads(as_toml(policy.thresholds))["policy"][-1] == ARENA
