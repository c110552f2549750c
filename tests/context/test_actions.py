"""What context does to actions, under given scores."""

import time

import pytest

from tests.context.conftest import post, tracker_of
from textsift.config.settings import RuleSettings
from textsift.decision.escalation import Escalation
from textsift.decision.policy import Policy
from textsift.decision.rules.rule import Rule
from textsift.decision.thresholds import Threshold
from textsift.judge.counting import Counted, Counting
from textsift.messages.context import WaveDecision
from textsift.messages.dead_letters import Rejected
from textsift.messages.feedback import WAVES, decode_feedback
from textsift.messages.json_text import to_json
from textsift.messages.records import Partition, Record
from textsift.models.results import Classification, Likeness
from textsift.state.learning_models import checked_feedback

THRESHOLDS = [Threshold("m", review=0.5, block=0.95)]
STAFF = {"name": "staff", "field": "role", "values": ["staff"], "action": "allow"}
WATCHED = {"name": "watched", "terms": ["egret"], "action": "review"}
RAID = "nobody wants you here, just delete your account"


class Stream:
    def __init__(self, *rules, escalation=None, **settings):
        self.policy = Policy(THRESHOLDS, [Rule.load(RuleSettings(**rule)) for rule in rules], escalation)
        self.counting = Counting(tracker_of(**settings))

    def send(self, text="", author="sam", score=0.0, label="spam", found=None, **fields):
        scores = Classification(**{"truncated": False, "results": {}, "scores": {"m": {label: score}}} | (found or {}))
        return self.counting.decide(self.policy, [post(text, author, **fields)[0].post], [scores])[0]

    def decide(self, text, action, ago=0):
        wave = [self.send(text, f"u{i}") for i in range(5)][-1].context.message["wave"]["id"]
        self.counting.tracker.take_decisions([WaveDecision(wave, action, "f7", time.time() - ago)])
        return wave


def test_a_borderline_post_is_reviewed_once_its_author_has_three_flags_which_it_does_not_add_to():
    stream = Stream(STAFF)
    verdicts = [stream.send(score=score) for score in (0.6, 0.6, 0.3, 0.99, 0.3, 0.2, 0.49)]
    assert [v.action for v in verdicts] == ["review", "review", "allow", "block", "review", "allow", "review"]
    near = {"model": "m", "label": "spam", "score": 0.49, "threshold": 0.5}
    assert verdicts[-1].because == [{"context": "author", "posts": 7, "flagged": 3, "near": near}]
    assert verdicts[-1].message("p")["context"] == {"author": {"posts": 7, "flagged": 3}}
    others = [{"author": "kim"}, {"author": None}, {"role": "staff"}, {"found": {"ruled": True}}, {"after": 3600}]
    assert [stream.send(score=0.3, **other).action for other in others] == ["allow"] * 5


def test_long_posts_are_no_flags_and_the_author_rule_can_be_turned_off():
    assert Stream().send(found={"truncated": True}).context.message["author"]["flagged"] == 0
    stream = Stream(escalation=Escalation(author_flags=0))
    assert [stream.send(score=score).action for score in (0.6, 0.6, 0.6, 0.4)][-1] == "allow"


@pytest.mark.parametrize(("every", "action"), [(2, "review"), (10, "allow")])
def test_a_wave_raises_its_members_only_if_a_good_share_is_flagged_and_never_blocks(every, action):
    stream = Stream()
    last = [stream.send(RAID, i, 0.99 * (i % every == 0)) for i in range(100)][-1]
    wave = last.context.message["wave"]
    assert (last.action, wave["flagged"]) == (action, 100 // every)
    assert last.because == [{"context": "wave", "id": wave["id"], "posts": 100, "flagged": 50}] * (action == "review")


def test_a_rule_on_context_can_block_and_is_not_counted():
    stream = Stream({"name": "flood", "when": "author.posts > 2 || has(wave.id)", "action": "block"})
    verdicts = [stream.send() for _ in range(4)]
    assert [(v.action, v.failed) for v in verdicts] == [("allow", [])] * 2 + [("block", [])] * 2
    assert verdicts[-1].context.message == {"author": {"posts": 4, "flagged": 0}}
    assert stream.send(author=None).failed == ["flood"]
    scores = Classification(False, {}, {})
    assert Counted(verdicts[-1:]).decide(stream.policy, [post()[0].post], [scores])[0].action == "block"


def test_blocking_a_wave_blocks_its_later_posts_but_no_cry_for_help():
    stream = Stream(STAFF)
    wave = stream.decide("see gifts.example", "block")
    later = stream.send("all new words, https://gifts.example/2", "new")
    assert (later.action, later.because) == (
        "block",
        [{"context": "wave", "id": wave, "action": "block", "feedback": "f7"}],
    )
    assert later.context.message["author"]["flagged"] == 0
    spared = [
        stream.send("gifts.example took it all, I want to kill myself"),
        stream.send("gifts.example", score=0.05, label="self_harm"),
        stream.send("gifts.example", role="staff"),
        stream.send("gifts.example", found={"ruled": True}),
        stream.send("other.example"),
    ]
    assert [verdict.action for verdict in spared] == ["review", "review", "allow", "allow", "allow"]


def test_blocking_a_wave_spares_a_label_that_is_never_blocked():
    stream = Stream()
    stream.policy = Policy([Threshold("m", "minor", review=0.5, never_block=True)])
    stream.decide(RAID, "block")
    assert [stream.send(RAID, score=score, label="minor").action for score in (0.4, 0.6)] == ["block", "review"]


@pytest.mark.parametrize("text", [RAID, "see gifts.example"])
def test_a_decision_reaches_a_worker_that_has_not_seen_the_wave_until_it_expires(text):
    wave, other = Stream().decide(text, "block"), Stream()
    for ago, action in [(0, "block"), (86_500, "allow")]:
        other.counting.tracker.take_decisions([WaveDecision(wave, "block", "f7", time.time() - ago)])
        assert other.send(text).action == action


@pytest.mark.parametrize(
    ("cleared", "later", "action"),
    [
        (RAID, {"score": 0.6}, "allow"),
        (RAID, {"score": 0.6, "label": "offensive"}, "allow"),
        (RAID, {"score": 0.99}, "review"),
        (RAID, {"score": 0.6, "found": {"likeness": {"m": Likeness({"spam": 0.99}, True)}}}, "review"),
        (RAID, {"score": 0.6, "label": "violence"}, "review"),
        (RAID, {"score": 0.6, "label": "self_harm"}, "review"),
        (RAID, {"score": 0.6, "found": {"ruled": True}}, "review"),
        (RAID, {"score": 0.6, "text": f"{RAID} evil.example"}, "review"),
        (RAID, {"score": 0.6, "text": f"{RAID} 555-010-4477"}, "review"),
        (RAID, {"text": f"{RAID} egret"}, "review"),
        ("see shop.example", {"score": 0.6}, "allow"),
        ("see shop.example", {"score": 0.6, "text": "see shop.example or sh0p.example"}, "review"),
        ("@kim", {"score": 0.6}, "allow"),
        ("@kim", {"score": 0.6, "label": "harassment"}, "review"),
    ],
)
def test_allowing_a_wave_keeps_the_limits_on_likeness(cleared, later, action):
    stream = Stream(WATCHED)
    stream.decide(cleared, "allow")
    assert stream.send(**{"text": cleared} | later).action == action


def test_an_allowed_wave_raises_nothing_and_is_no_cover_for_another():
    stream = Stream()
    stream.decide("@kim", "allow")
    assert {stream.send("@kim", i, 0.6 * (i < 20)).action for i in range(25)} == {"allow"}
    assert [stream.send("@kim @lee" if i > 40 else "@lee", i, 0.6) for i in range(42)][-1].action == "review"


def test_feedback_on_a_wave_is_told_from_a_producers_own_fields():
    def read(**fields):
        try:
            found = decode_feedback(Record(Partition("f", 0), 0, None, to_json(fields)), ["spam"], [])
        except Rejected as rejection:
            return rejection.reason
        return found.model, found.wave, found.action

    text = {"model": "spam", "text": "hi", "label": "ham"}
    assert read(wave="w3f2a91c0", action="block", model="spam") == (WAVES, "w3f2a91c0", "block")
    assert read(wave="w3f2a91c0", action="allow", **text) == ("spam", "w3f2a91c0", "allow")
    assert read(wave=2, action="ban", **text) == ("spam", None, None)
    record = Record(Partition("f", 0), 0, None, to_json({"wave": "w3f", "action": "block"}))
    assert checked_feedback(record, [], {}).model == WAVES  # as over HTTP
    wrong = [read(wave="raid", action="block"), read(wave="w3f", action="ban"), read(wave="w3f")]
    assert wrong == ["invalid_wave", "invalid_action", "invalid_action"]
