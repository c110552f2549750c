from dataclasses import replace

import pytest
import torch

from harness.toys import FILLER, examples
from tests.models.test_encoder import DEVICES
from textsift.decision.policy import Policy
from textsift.decision.thresholds import DEFAULT_THRESHOLDS, Threshold
from textsift.models.bundle import BundleLoader
from textsift.models.cache import ResultCache
from textsift.models.encoder.network import Part
from textsift.models.engine import Engine, Request
from textsift.models.text.pieces import MAX_CHARACTERS

ALL = ["spam", "labels", "topic"]
HARMLESS = " ".join(example.text for example in examples("topic", 200, seed=5))


def action(classification, thresholds=DEFAULT_THRESHOLDS):
    return Policy(thresholds).decide(classification).action


@pytest.fixture
def engine(bundles, loader):
    return Engine({name: loader.open(folder) for name, folder in bundles.items()})


@pytest.mark.parametrize("device", DEVICES)
def test_a_text_scores_the_same_alone_and_in_a_batch(bundles, engine, device):
    loader = BundleLoader(torch.device(device))
    batched = Engine({name: loader.open(folder) for name, folder in bundles.items()})
    texts = ["", HARMLESS[:2000], "👍", *(example.text for example in examples("labels", 12, seed=1))]
    for text, together in zip(texts, batched.classify([Request(text, ALL) for text in texts]), strict=True):
        (alone,) = engine.classify([Request(text, ALL)])
        for name in ALL:
            expected = pytest.approx(alone.results[name]["scores"], abs=0.02 if device == "cuda" else 2e-4)
            assert together.results[name]["scores"] == expected


def counted(encoder, monkeypatch):
    """The number of pieces in each later run of each part of it."""
    passes, run = {part: [] for part in Part}, encoder.run
    monkeypatch.setattr(encoder, "run", lambda part, rows: passes[part].append(len(rows.lengths)) or run(part, rows))
    return passes


def test_three_models_and_repeated_texts_share_one_encoder_pass(engine, monkeypatch):
    (encoder,) = {bundle.encoder for bundle in engine.bundles.values()}
    passes = counted(encoder, monkeypatch)[Part.EARLY]
    classifications = engine.classify(
        [Request("free prize", ALL), Request("goal", ["topic"]), Request("FREE prize", ["spam"])]
    )
    assert sum(passes) == 2
    assert [list(classification.results) for classification in classifications] == [ALL, ["topic"], ["spam"]]


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [
        ([], "allow"),
        ([Threshold("spam", "*", review=0.5)], "allow"),  # * does not mean ham
        ([Threshold("topic", "food", block=0.5)], "allow"),
        ([Threshold("topic", "Sports", review=0.5, block=1.1)], "review"),
        ([Threshold("labels", "*", block=0.5), Threshold("topic", "sports", review=0.5)], "block"),
    ],
)
def test_the_strictest_action_reached_wins(engine, thresholds, expected):
    (found,) = engine.classify([Request("today the coach saw that goal with some referee", ALL)])
    assert action(found, thresholds) == expected


def test_a_threshold_sees_the_scores_that_a_result_has_no_room_for(engine, monkeypatch):
    monkeypatch.setattr("textsift.models.engine.MOST_SCORES", 1)
    engine.cache = ResultCache(9)
    for _ in range(2):
        (found,) = engine.classify([Request("goal striker referee today pasta garlic oven", ["labels"])])
        (unlisted,) = {"food", "sports"} - found.results["labels"]["scores"].keys()
        assert action(found, [Threshold("labels", unlisted, block=0.5)]) == "block"


def test_a_repeated_text_is_not_encoded_again_until_its_model_changes(engine, monkeypatch):
    engine.cache, encoder = ResultCache(6), engine.bundles["spam"].encoder
    passes = counted(encoder, monkeypatch)[Part.EARLY]
    first, again = (engine.classify([Request(text, ALL)]) for text in ("free prize 111", "FREE prize 222"))
    assert first == again and passes == [1]
    assert "reasons" in engine.classify([Request("free prize 111", ALL, explain=True)])[0].results["spam"]
    engine.bundles["topic"] = replace(engine.bundles["topic"], version="newer")
    (later,) = engine.classify([Request("free prize 111", ALL)])
    assert later.results["topic"]["model"] == "newer" and "reasons" not in later.results["spam"]
    engine.classify([Request(text, ALL) for text in ("goal", "pasta")])  # which fill it
    engine.classify([Request("free prize 111", ["spam"])])
    assert passes == [1, 1, 1, 2, 1]


def test_a_text_over_the_cap_is_truncated_and_reviewed(engine):
    whole, cut = engine.classify([Request("!" * size, ALL) for size in (MAX_CHARACTERS, MAX_CHARACTERS + 1)])
    assert (whole.truncated, action(whole, []), cut.truncated, action(cut, [])) == (False, "allow", True, "review")


def test_the_end_of_a_long_text_is_read(engine):
    filler = " ".join(FILLER * 150)
    plain, ending = engine.classify([Request(filler + end, ["labels"]) for end in ("", "\npasta recipe garlic oven")])
    assert plain.results["labels"]["scores"]["food"] < 0.2
    assert "food" in ending.results["labels"]["labels"]


@pytest.mark.parametrize(("model", "label", "kind"), [("spam", "spam", "spam"), ("labels", "food", "labels")])
def test_a_sentence_among_many_is_found_and_is_the_reason(engine, model, label, kind):
    hidden = next(example.text for example in examples(kind, seed=2) if example.labels == (label,))
    calm = [example.text + "\n" for example in examples(kind, seed=2) if example.labels in ((), ("ham",))]
    before, after = "".join(calm[:20]), "".join(calm[20:40])
    plain, found = engine.classify([Request(before + middle + after, [model], True) for middle in ("", hidden + "\n")])
    assert label not in plain.results[model]["labels"]
    assert len(before) <= found.results[model]["reasons"][label][0]["start"] < len(before + hidden)


def test_each_of_a_texts_labels_has_reasons_of_its_own(engine):
    texts = ["goal striker referee today pasta garlic oven", "laptop chip server again"]
    both, one = (j.results["labels"]["reasons"] for j in engine.classify([Request(t, ["labels"], True) for t in texts]))
    assert (set(both), set(one)) == ({"sports", "food"}, {"tech"})
    assert both["sports"] != both["food"]


@pytest.mark.parametrize(
    ("model", "label", "words"),
    [
        ("spam", "spam", ["ＰＲＩＺＥ", "c.l.a.i.m"]),
        ("labels", "food", ["ＰＡＳＴＡ", "o.v.e.n"]),
        ("topic", "food", ["ＰＡＳＴＡ", "o.v.e.n"]),
    ],
)
def test_reasons_point_into_the_original_text(engine, model, label, words):
    text = f"\u200b😀 today &amp; again {words[0]} really {words[1]} very"
    plain, explained = engine.classify([Request("goal", ALL), Request(text, ALL, explain=True)])
    reasons = explained.results[model]["reasons"][label]
    assert reasons[0]["text"] in words
    assert all(text[reason["start"] : reason["end"]] == reason["text"] for reason in reasons)
    assert "reasons" not in plain.results[model]
