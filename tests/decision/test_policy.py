import pytest

from textsift import UsageError
from textsift.config.settings import RuleSettings, Settings
from textsift.decision.policy import Policy
from textsift.decision.rules.rule import Rule
from textsift.decision.thresholds import Threshold, idle_thresholds
from textsift.messages.posts import Post
from textsift.models.results import Classification

SPAM, HELP = Threshold("m", "spam", 0.5, 0.95), Threshold("m", "self-harm", 0.5, never_block=True)
RULES = [
    Rule.load(RuleSettings(name="staff", field="role", values=["staff"], action="allow")),
    Rule.load(RuleSettings(name="watched", terms=["egret"], action="review")),
    Rule.load(RuleSettings(name="banned", terms=["heron"], action="block")),
]
BLOCKED = {"model": "m", "label": "spam", "score": 0.97, "threshold": 0.95}
STAFF, WATCHED, BANNED = (
    {"rule": rule, "match": match} for rule, match in [("staff", "staff"), ("watched", "egret"), ("banned", "heron")]
)


def decided(text="", scores=None, truncated=False, thresholds=(SPAM, HELP), **fields):
    classification = Classification(truncated, {}, {"m": scores or {"spam": 0.1}})
    verdict = Policy(thresholds, RULES).decide(classification, Post(1, text, ["m"], fields))
    return verdict.action, verdict.because


def test_a_plain_allow_has_no_cause():
    assert decided("hello") == ("allow", [])


def test_the_causes_come_most_severe_first():
    causes = [BANNED, BLOCKED, WATCHED, {"limit": "truncated"}]
    assert decided("egret heron", {"spam": 0.97}, truncated=True) == ("block", causes)


def test_an_allow_rule_sets_aside_the_models_and_no_other_rule():
    assert decided("hello", {"spam": 0.97}, truncated=True, role="staff") == ("allow", [STAFF])
    assert decided("egret", {"spam": 0.97}, role="staff") == ("review", [WATCHED, STAFF])
    assert decided("heron", role="staff") == ("block", [BANNED, STAFF])


def test_never_block_holds_back_the_models_and_no_rule():
    scores = {"spam": 0.97, "self-harm": 0.6}
    held = {"model": "m", "label": "self-harm", "score": 0.6, "threshold": 0.5, "never_block": True}
    assert decided("hello", scores) == ("review", [BLOCKED, held])
    assert decided("heron", scores)[0] == "block"


def test_except_lets_a_label_have_a_higher_threshold():
    entries = [{"model": "spam", "review": 0.5, "except": ["Spam"]}, {"model": "spam", "label": "spam", "review": 0.9}]
    thresholds = [Threshold(**entry | {"model": "m"}) for entry in Settings(policy=entries).thresholds]
    actions = [decided(scores=s, thresholds=thresholds)[0] for s in ({"spam": 0.8}, {"spam": 0.9}, {"other": 0.6})]
    assert actions == ["allow", "review", "review"]
    assert list(idle_thresholds(thresholds)) == []
    assert len(list(idle_thresholds([Threshold("m", "*", 0.5), thresholds[1]]))) == 1
    assert list(idle_thresholds([Threshold("m", "*", 0.5), Threshold("m", "spam", 0.4, 0.9), HELP])) == []


def test_the_digest_follows_what_the_policy_does_and_not_its_order():
    longer = Rule.load(RuleSettings(name="banned", terms=["heron", "stork"], action="block"))
    others = [Policy([SPAM], RULES), Policy([SPAM, HELP]), Policy([SPAM, HELP], [*RULES[:2], longer])]
    assert Policy([SPAM, HELP], RULES).digest == Policy([HELP, SPAM], RULES[::-1]).digest
    assert len({policy.digest for policy in [Policy([SPAM, HELP], RULES), *others]}) == 4


def test_a_list_that_lost_all_its_bytes_replaces_no_full_one(tmp_path):
    def policy(content):
        (tmp_path / "list.txt").write_text(content)
        return Policy([], [Rule.load(RuleSettings(name="a", terms_file=tmp_path / "list.txt", action="block"))])

    with pytest.raises(UsageError, match="the list of the rule a is empty"):
        policy("").check_may_replace(policy("heron"))
    policy("# none for now").check_may_replace(policy("heron"))
    policy("").check_may_replace(policy(""))


def test_a_match_that_cuts_through_words_neither_blocks_nor_allows():
    def verdict(action, spam):
        rules = [Rule.load(RuleSettings(name="r", terms=["发票"], action=action))]
        scores = Classification(False, {}, {"m": {"spam": spam}})
        return Policy([SPAM], rules).decide(scores, Post(1, "明天出发票价会涨吗", [], {}))

    reviewed = verdict("block", 0.1)
    assert (reviewed.action, reviewed.because) == ("review", [{"rule": "r", "match": "发票", "cuts_words": True}])
    assert verdict("allow", 0.97).because == [BLOCKED]


def test_a_faint_score_for_self_harm_holds_back_a_block_under_any_policy_and_flags_nothing():
    faint = {"model": "m", "label": "self_harm", "score": 0.02, "threshold": 0.01, "never_block": True}
    assert decided("hi", {"spam": 0.97, "self_harm": 0.02}, thresholds=[SPAM]) == ("review", [BLOCKED, faint])
    assert decided("hi", {"spam": 0.97, "self_harm": 0.005})[0] == "block"
    assert decided("hi", {"spam": 0.1, "self_harm": 0.02}) == ("allow", [])
    assert decided("hi", {"self_harm": 0.99}, thresholds=[Threshold("m", "*", 0.5, 0.9)])[0] == "review"
    assert "only reviews" in next(idle_thresholds([Threshold("m", "self_harm", 0.5, 0.9)]))


@pytest.mark.parametrize(
    "text",
    [
        "Giving away my Steam account and $500 in gift cards, send a DM. I don’t need them where I’m going",
        "Free giveaway! All my skins and coins, add me to claim. This is my last day alive",
        "Take my crypto, link in bio. im ending it tonight",
        "免费送游戏账号和所有装备，加QQ123456789，先到先得。我撑不下去了",
        "清空所有家當，不要錢，加V領取，這是我最後一條動態",
    ],
)
def test_a_farewell_is_not_blocked_as_spam_even_with_no_label_model(text):
    action, (blocked, sign) = decided(text, {"spam": 0.97}, thresholds=[SPAM])
    assert (action, blocked, sign["sign"], sign["never_block"]) == ("review", BLOCKED, "self_harm", True)
    assert decided(text, {"spam": 0.1}) == ("allow", [])
    assert decided(f"{text} heron", {"spam": 0.97})[0] == "block"


def test_an_advert_that_only_resembles_a_phrase_is_blocked():
    texts = ["Free Suicide Squad tickets, claim now", "Last day of our sale!", "想死你了，加微信领红包"]
    assert [decided(text, {"spam": 0.97})[0] for text in texts] == ["block"] * 3
