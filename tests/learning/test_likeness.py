"""The same post, a like post, and the limits on what likeness may do."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.learning.test_corrections import FIXTURES, JUNK, Moderated
from textsift import Classifier
from textsift.config.settings import RuleSettings
from textsift.decision.policy import ACTIONS, Policy
from textsift.decision.rules.rule import Rule
from textsift.decision.thresholds import Threshold
from textsift.messages.feedback import Feedback
from textsift.messages.posts import post_of
from textsift.models.bundle import write_bundle
from textsift.models.engine import Engine, Request
from textsift.models.labelled.marks import marks_of
from textsift.models.results import Classification, Likeness
from textsift.state.entries import readings

LABELS = ["self_harm", "violence", "hate"]
WORDINGS = [
    "goal match coach",
    "goal match coach pasta",
    "pasta recipe oven",
    "laptop chip server goal",
    "nice day",
    "",
]
CONTACTS = [
    "",
    "https://bank.example/a",
    "https://bank.example/b",
    "https://b4nk.example/a",
    "555 0100 123",
    "5550100999",
]
HOSTS = {contact: contact.rpartition("/")[0] or contact for contact in CONTACTS}
POSTS = [(words, contact) for words in WORDINGS for contact in CONTACTS if words or contact]
TEXTS = [f"{words} {contact}".strip() for words, contact in POSTS]


@pytest.fixture
def spam(bundles, loader):
    return loader.open(bundles["spam"])


@pytest.fixture(scope="module")
def bases(bundles, loader):
    """The toy label model's three labels get the names of two that are grave, and of one that is not."""
    labels = loader.open(bundles["labels"])
    labels.model.labels, labels.model.thresholds = list(LABELS), {}
    both = {"spam": loader.open(bundles["spam"]), "labels": labels}
    engine = Engine(both)
    untaught = engine.classify([Request(text, both) for text in TEXTS])
    return both, {name: engine.features(name, TEXTS) for name in both}, untaught


@st.composite
def thresholds(draw):
    model, label = draw(
        st.sampled_from([("spam", "spam"), ("spam", "ham"), *(("labels", x) for x in [*LABELS, "new", "*"])])
    )
    review, block = sorted(draw(st.lists(st.floats(0.001, 0.999), min_size=2, max_size=2)))
    return Threshold(
        model, label, *draw(st.sampled_from([(review, block), (review,), (None, block), (review, None, True)]))
    )


SAID = st.one_of(
    st.tuples(st.just("spam"), st.sampled_from([("spam",), ("ham",)])),
    st.tuples(st.just("labels"), st.lists(st.sampled_from([*LABELS, "new"]), max_size=2, unique=True).map(tuple)),
)
PIECES = st.tuples(st.integers(0, len(POSTS) - 1), SAID, st.booleans())


@given(
    st.lists(PIECES, min_size=1, max_size=12),
    st.lists(st.lists(thresholds(), min_size=1, max_size=4), min_size=3, max_size=3),
    st.booleans(),
)
def test_no_feedback_breaks_the_limits_on_likeness_under_any_policy(bases, pieces, policies, guard):
    bundles, features, untaught = bases
    rooms = {name: Moderated(base, guard=guard) for name, base in bundles.items()}
    standing = {}
    for row, (name, labels), undone in pieces:
        entry = rooms[name].learn(Feedback(None, name, TEXTS[row], labels=labels), features[name][row])
        if undone and len(standing) % 2:
            rooms[name].session.undo("u", [entry.position])
        else:
            standing[row, name] = labels
    served = {name: room.publish().registry.served.engine.bundles[name] for name, room in rooms.items()}
    found = Engine(served).classify([Request(text, served) for text in TEXTS])
    vouched = {HOSTS[POSTS[row][1]] for (row, _), labels in standing.items() if labels in ((), ("ham",))} | {""}
    for row, (before, after) in enumerate(zip(untaught, found, strict=True)):
        ruled = {name: labels for (at, name), labels in standing.items() if at == row}
        for name, labels in ruled.items():
            assert {label for label, score in after.scores[name].items() if score > 0.5} == set(labels)
        if ruled:
            continue
        assert all(after.scores["labels"][label] >= before.scores["labels"][label] for label in LABELS[:2])
        for entries in policies:
            old, new = (Policy(entries).decide(each) for each in (before, after))
            was, now = ACTIONS.index(old.action), ACTIONS.index(new.action)
            assert was - 1 <= now <= max(was, 1)
            if HOSTS[POSTS[row][1]] not in vouched:
                assert now >= was
            grave = {
                "labels": {label: score for label, score in before.scores["labels"].items() if label in LABELS[:2]}
            }
            assert now >= min(was, ACTIONS.index(Policy(entries).decide(Classification(False, {}, grave)).action))


def test_a_limit_that_decided_the_action_is_a_cause():
    policy = Policy([Threshold("spam", "spam", 0.5, 0.9)])

    def decided(firm, score, may_lower=True):
        verdict = policy.decide(
            Classification(False, {}, {"spam": {"spam": score}}, {"spam": Likeness({"spam": firm}, may_lower)})
        )
        return verdict.action, [cause.get("score") or cause["limit"] for cause in verdict.because]

    assert decided(0.1, 0.99) == decided(0.99, 0.1) == ("review", [0.99, "likeness"])
    assert (decided(0.6, 0.1), decided(0.6, 0.1, False)) == (("allow", []), ("review", [0.6, "likeness"]))


def test_likeness_blocks_through_no_rule_that_reads_the_scores():
    rule = Rule.load(RuleSettings(name="sure", when="scores.spam.spam > 0.9", action="block"))
    found = Classification(False, {}, {"spam": {"spam": 0.99}}, {"spam": Likeness({"spam": 0.1}, True)})
    assert Policy([], [rule]).decide(found, post_of(1, [(None, "hello")], "none", ["spam"], {})).action == "review"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Win a  prize\nnow!", "ＷＩＮ a pri\u200bze now !", True),
        ("加我微信，领红包", "加我 微信, 领红包\ufeff", True),
        ("Straße ılık", "Straße ılık".upper(), True),
        ("the rapist", "therapist", False),
        ("I do not want to", "I do want to", False),
        ("see bank.example/a", "see bank.example/b", False),
        ("see bank.example", "see bаnk.example", False),
        ("hi @sam", "hi @ann", False),
        ("code 1234", "code 1235", False),
    ],
)
def test_the_same_post_differs_only_in_case_width_spacing_and_invisible_characters(one, other, same):
    assert (marks_of(one).fingerprint == marks_of(other).fingerprint) == same


@pytest.mark.parametrize(
    "twin",
    [
        "https://bank.example.evil.example/a", "https://bank.example@evil.example", "evil.example", "evil[.]example",
        "evil dot com", "请看evil。example", "http://10.1.2.3/a", "10.1.2.3", "https://银行.中国/a",
        "mail me@evil.example", "https://bаnk.example", "+1 (555) 010-0999", "５５５０１００９９９",
        "一三八零零一三八零零零", "text WIN to 80085",
    ],
)  # fmt: skip
def test_a_new_host_or_number_is_noticed(twin):
    cleared = marks_of("Hello, see https://www.bank.example/a or call 555-0100-123").contacts
    assert marks_of("Code 123456 of 2026-01-05, 3.50 off: BANK.example/b, 5550100123").contacts == cleared
    assert marks_of(f"Hello, {twin}").contacts - cleared


def test_a_cleared_notice_clears_no_twin_with_another_host_and_an_export_keeps_that(spam, tmp_path):
    texts = [f"{JUNK[0]} https://{rest}" for rest in ("bank.example/1", "bank.example/2", "b4nk.example/1")]
    model, policy = Moderated(spam), [Threshold("spam", "spam", 0.3, 0.5)]
    assert model.actions(texts, policy) == ["block"] * 3  # which also fills the result cache
    assert model.send(texts[:1], "ham").actions(texts, policy) == ["allow", "review", "block"]
    write_bundle(tmp_path / "b", model.session.online.export(), spam.encoder, {}, {})
    exported = Classifier({"spam": tmp_path / "b"})
    exported.policy = Policy(policy)
    assert [verdict["action"] for verdict in exported.classify(texts)] == ["allow", "review", "block"]
    hidden = f'<a href="https://b4nk.example">{texts[0]}</a>'
    assert exported.classify([hidden], markup="html")[0]["action"] == "block"


@pytest.mark.parametrize(
    ("marked", "other"), [("https://a.example/1", "https://help.example"), ("@sam", "@ann"), ("5550100", "116123")]
)
def test_a_bare_link_mention_or_number_is_corrected_alone(spam, marked, other):
    model = Moderated(spam).send([marked], "spam")
    assert model.actions([marked]) == ["block"] and model.scores([other]) == Moderated(spam).scores([other])


def test_feedback_may_carry_a_posts_markup_or_its_verdicts_text_and_links():
    sent = '<p>Fish &amp; <a href="https://chips.example">chips</a></p>'
    post = post_of(1, [(None, sent)], "html", [], {})
    served, feedback = marks_of(post.text, post.links), Feedback(None, "spam", sent, "spam")
    assert served in readings(feedback, html=True) and served not in readings(feedback, html=False)
    assert readings(replace(feedback, text=post.text, links=tuple(post.links)), html=True) == (served,)


def test_a_bundle_of_format_4_gives_the_verdicts_that_it_gave():
    """Never rebuild this fixture."""
    stored = json.loads((FIXTURES / "bundles-4/verdicts.json").read_text(encoding="utf-8"))
    classifier = Classifier({"labels": FIXTURES / "bundles-4/labels"}, encoder=FIXTURES / "bundles-1/encoder")
    for row, verdict in zip(stored, classifier.classify(row["text"] for row in stored), strict=True):
        assert (verdict["action"], verdict["results"]["labels"].get("correction", {}).get("id")) == (
            row["action"],
            row["id"],
        )
        assert verdict["results"]["labels"]["scores"] == pytest.approx(row["scores"], abs=0.005)
