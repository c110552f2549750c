from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evaluation.made_up import scored
from textsift.config.loading import load_settings
from textsift.config.settings import RuleSettings
from textsift.decision.policy import Policy
from textsift.decision.rules.rule import Rule
from textsift.decision.thresholds import Threshold, thresholds_for
from textsift.errors import UsageError
from textsift.evaluation.entries import as_toml, starting_entries
from textsift.evaluation.proposal import propose
from textsift.models.manifest import Manifest

ENTRIES = [Threshold("m", "a", 0.3, 0.95), Threshold("m", "b", 0.5), Threshold("m", "c", 0.2, never_block=True)]


def loaded(entries, folder):
    (folder / "c.toml").write_text(as_toml(entries) + '\n[models]\nm = "somewhere"', "utf-8")
    return [Threshold(**entry) for entry in load_settings(folder / "c.toml").thresholds]


def manifest(kind, *labels):
    return Manifest.model_construct(kind=kind, labels=list(labels))


@pytest.mark.parametrize("share", [0.05, 0.1, 0.29, 0.6])
def test_the_printed_entries_fill_the_budget_in_the_real_policy(tmp_path, share):
    draw = np.random.default_rng(0)
    rules = [Rule.load(RuleSettings(name=word, terms=[word], action=word)) for word in ("allow", "review", "block")]
    texts = draw.choice(["plain", "allow", "review", "block"], 1000, p=[0.89, 0.05, 0.01, 0.05]).tolist()
    traffic = scored({label: draw.beta(0.3, 1.5, 1000) for label in "abc"}, None, range(10), texts, rules)
    entries = loaded(propose(ENTRIES, traffic, share).entries, tmp_path)
    verdicts = map(Policy(entries, rules).decide, traffic.classifications, traffic.sample.posts)
    assert 0 <= round(share * 1000) - sum(verdict.action == "review" for verdict in verdicts) <= 1
    assert entries[2].review < entries[1].review and entries[2].never_block and entries[0].block == 0.95


def test_copies_of_one_post_never_overflow_the_budget():
    traffic = scored({"b": [0.99] * 3 + [0.9] * 300 + [0.1] * 697})
    proposal = propose(ENTRIES[1:2], traffic, 0.1)
    assert proposal.entries[0].review == 0.9001
    assert "the next 300 posts have the same score, as copies do, and would make it 30.3%" in proposal.warnings[0]


def test_a_budget_out_of_reach_is_refused_with_its_causes():
    traffic = scored({"b": [1.0] * 4 + [0.1] * 96}, truncated=[50, 51])
    with pytest.raises(UsageError, match=r"6.00% .*2 too long to be read whole; 4 with a score of 1"):
        propose(ENTRIES[1:2], traffic, 0.05)


def test_it_warns_of_few_posts_a_weakened_safeguard_and_blocks_that_nothing_backs():
    traffic = scored({"a": np.linspace(0, 1, 200), "b": np.zeros(200), "c": np.linspace(0.9, 0, 200)})
    few, safeguard, blocks = propose(ENTRIES, traffic, 0.02).warnings
    assert "at least 2,500" in few and "--keep m/c" in safeguard and "5.00% of the posts reach the `block`" in blocks


def test_a_kept_entry_stays_and_uses_up_its_part_of_the_budget():
    traffic = scored({"b": np.linspace(0, 1, 1000), "c": [0.3] * 40 + [0] * 960})
    b, c = propose(ENTRIES[1:], traffic, 0.1, kept=[ENTRIES[2]]).entries
    assert c == ENTRIES[2] and (traffic.scores(b) >= b.review).sum() == 60


@given(st.text(min_size=1))
def test_any_label_survives_toml(tmp_path_factory, label):
    entries = [Threshold("m", label, 0.0001, 1.0), Threshold("m", "*", 0.5, never_block=True, excepted=(label, "x"))]
    assert loaded(entries, tmp_path_factory.getbasetemp()) == entries
    assert as_toml(entries).replace("\n", "").isprintable()


def test_labels_can_be_added_left_out_and_kept():
    manifests = {"m": manifest("labels", "a", "b/c", "d"), "t": manifest("topic", "sports", "war")}
    entries, kept = starting_entries([Threshold("m", "*", 0.4)], manifests, False, ["WAR"], ["b/c"], ["m/d"])
    own = Threshold("m", "d", 0.4)
    assert entries == [Threshold("m", "*", 0.4, excepted=("b/c", "d")), Threshold("t", "war", 0.5), own]
    assert kept == {own}
    with pytest.raises(UsageError, match="--except e: there is no such label among m/a"):
        starting_entries([], manifests, False, exclude=["e"])


def test_a_model_without_thresholds_gets_some_unless_the_file_left_it_out():
    manifests = {"m": manifest("labels", "a"), "s": manifest("spam", "ham", "spam"), "t": manifest("topic", "x", "y")}
    assert starting_entries(ENTRIES[:1], manifests, False)[0] == [ENTRIES[0], Threshold("s", "*", 0.5)]
    assert starting_entries(ENTRIES[:1], manifests, True)[0] == ENTRIES[:1]


def test_a_model_with_one_label_a_post_must_say_which_is_harmless():
    manifests, stale = {"spam": manifest("spam", "fine", "rude")}, [Threshold("spam", "spam", 0.5, 0.95)]
    with pytest.raises(UsageError, match="name the harmless labels with --except"):
        starting_entries(stale, manifests, False)
    assert starting_entries(stale, manifests, False, exclude=["fine"])[0][0].excepted == ("fine",)
    assert starting_entries(stale, manifests, False, include=["rude"])[0] == [Threshold("spam", "rude", 0.5)]


@pytest.mark.parametrize("options", [{}, {"exclude": ["a"]}, {"keep": ["a", "b"]}], ids=str)
@pytest.mark.parametrize("own", [[{"label": "a", "review": 0.3}, {"label": "b", "review": 0.5}], None])
def test_a_label_that_feedback_teaches_keeps_its_threshold(own, options):
    policy = own and [SimpleNamespace(model_dump=entry.copy) for entry in own]
    manifests = {"labels": Manifest.model_construct(kind="labels", labels=["a", "b"], policy=policy)}
    entries, kept = starting_entries(thresholds_for(None, manifests), manifests, False, **options)
    (taught,) = [entry for entry in entries if entry.covers("doxxing")]
    assert taught.review == 0.5 and (taught in kept) == bool(own or "keep" in options)
    with pytest.raises(UsageError, match="leaves no label"):
        starting_entries(thresholds_for(None, manifests), manifests, False, exclude=["a", "b"])


def test_no_budget_moves_a_safeguard_unless_it_is_included():
    manifests = {"m": manifest("labels", "a", "b", "c")}
    assert starting_entries(ENTRIES, manifests, False)[1] == {ENTRIES[2]}
    assert starting_entries(ENTRIES, manifests, False, include=["c"])[1] == set()
