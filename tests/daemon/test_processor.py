"""Every kind of record has the right outcome, among good ones."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from textsift.config.settings import Route
from textsift.daemon.pipeline.processor import WindowProcessor
from textsift.errors import TextsiftError
from textsift.messages.records import Partition, Record
from textsift.messages.schemas import schemas
from textsift.models.engine import Engine
from textsift.serving.inference import InferenceQueue

GOOD = b'{"text": "the coach saw that goal"}'
LIMIT = 5000
REJECTED = [
    (b'{"text": "cut of', "invalid_json"),
    (b"", "invalid_json"),
    (b"\xff", "invalid_utf8"),
    (b"[]", "not_an_object"),
    (b'{"id": 1}', "missing_text"),
    (b'{"text": 5}', "invalid_text"),
    (b'{"text": "a", "id": NaN}', "invalid_id"),
    (b'{"text": "a", "models": "spam"}', "invalid_models"),
    (b'{"text": "a", "models": ["nope"]}', "unknown_model"),
    (b'{"text": "a", "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "json_too_deep"),
    (b"\0\0\0\0\x07\x04hi", "wrong_format"),
]
ODD_TEXTS = [
    "sale \ud83d",
    "",
    " \n",
    "😀🎉",
    "hi\0claim free cash prize",
    "!" * 900_000,
    "哈" * 200_000,
    "[{" * 99,
    "goal " * 3000,
]


def judged(registry, values, **route):
    limits, place = dict.fromkeys(["verdicts", "mods", "topics", "dead"], LIMIT), Partition("posts", 0)
    records = [v if isinstance(v, Record) else Record(place, i, b"k", v) for i, v in enumerate(values)]
    with InferenceQueue(10_000, 10_000).running() as queue:
        processor = WindowProcessor(registry, queue, [Route(**route)], "dead", limits)
        return processor.finish(processor.begin(records))


def among_good(registry, value):
    before, outcome, after = judged(registry, [GOOD, value, GOOD], models_field="models")
    assert before.verdict.results["topic"]["labels"] == after.verdict.results["topic"]["labels"] == ["sports"]
    assert all(message.size <= LIMIT for message in outcome.messages)
    return outcome


@pytest.mark.parametrize(
    ("value", "reason"), [*REJECTED, (b" " * 2_000_001, "record_too_large")], ids=lambda v: str(v)[:20]
)
def test_a_bad_record_is_a_dead_letter_with_its_reason(registry, value, reason):
    (letter,) = among_good(registry, value).messages
    headers = dict(letter.headers)
    assert (letter.topic, letter.key, headers["textsift.reason"].decode()) == ("dead", b"k", reason)
    assert headers["textsift.source"] == b"posts:0:1" and headers["textsift.detail"]
    assert value.startswith(letter.value) and (letter.value != value) == ("textsift.shortened" in headers)


def test_a_tombstone_is_skipped(registry):
    outcome = among_good(registry, None)
    assert (outcome.messages, outcome.reason) == ((), None)


@pytest.mark.parametrize("text", ODD_TEXTS, ids=lambda text: ascii(text[:12]))
def test_an_odd_text_gets_a_verdict_in_utf8(registry, text):
    value = b"\xef\xbb\xbf" + json.dumps({"id": text[:6], "text": text}).encode()
    verdict = json.loads(among_good(registry, value).messages[0].value.decode())
    assert (verdict["id"], verdict["truncated"], len(verdict["results"])) == (text[:6], len(text) > 40_000, 3)
    assert "\0" not in text or verdict["results"]["spam"]["labels"] == ["spam"]


@pytest.mark.parametrize(
    "record",
    [
        Record(Partition("posts", 0), 1, None, GOOD, [("h", b"x" * 4700)]),
        Record(Partition("posts", 0), 1, b"k" * 4800, GOOD),
        Record(Partition("posts", 0), 1, None, json.dumps({"id": "i" * 4800, "text": "a"}).encode()),
    ],
    ids=["headers", "key", "id"],
)
def test_a_verdict_that_would_be_too_large_is_a_shortened_dead_letter(registry, record):
    outcome = among_good(registry, record)
    assert outcome.reason == "verdict_too_large"
    assert dict(outcome.messages[0].headers).items() >= {
        ("textsift.source", b"posts:0:1"),
        ("textsift.shortened", b"true"),
    }


def test_json_behind_a_registry_prefix_is_read_and_other_formats_are_named(registry):
    good, avro, bare = judged(registry, [b"\0\0\0\0\x07" + GOOD, b"\0\0\0\0\x07\x04hi", GOOD], format="registry-json")
    assert good.verdict and bare.reason == "wrong_format"
    assert b"Avro or Protobuf" in dict(avro.messages[0].headers)["textsift.detail"]


VERDICT = Draft202012Validator(schemas()["verdict"])
TEXTS = st.text(st.characters(), max_size=600)
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | TEXTS, lambda inner: st.lists(inner, max_size=2), max_leaves=3
)
POSTS = st.fixed_dictionaries(
    {"text": TEXTS | JSON}, optional={"id": JSON, "x": JSON, "models": st.just(["topic"]) | JSON}
)


@given(
    st.lists(st.binary() | POSTS.map(lambda post: json.dumps(post).encode()), min_size=1, max_size=4),
    st.sampled_from(["json", "text", "registry-json"]),
    st.booleans(),
)
def test_any_bytes_end_as_a_verdict_or_a_dead_letter(registry, values, format, explain):
    good = b"\0\0\0\0\1" * (format == "registry-json") + GOOD
    route = {"copy_text": True, "copy_fields": ["id", "x"], "models_field": "models"}
    outcomes = judged(registry, [*values, good], format=format, explain=explain, **route)
    assert outcomes[-1].verdict
    for outcome in outcomes:
        (message,) = outcome.messages
        assert outcome.reason != "model_failed" and message.size <= LIMIT
        if outcome.verdict:
            verdict = json.loads(message.value.decode(), parse_constant=pytest.fail)
            VERDICT.validate(verdict)
            results = verdict["results"].values()
            assert all(0 <= score <= 1 for result in results for score in result["scores"].values())


def test_outputs_take_verdicts_by_action_or_by_model_and_copy_from_the_post(registry):
    also = [
        {"output": "mods", "actions": ["block"], "copy_text": True, "copy_fields": ["by.name", "absent"]},
        {"output": "topics", "models": ["topic"]},
    ]
    spam = {"text": "claim free cash prize", "by": {"name": "丽"}, "models": ["spam"]}
    blocked, allowed = (
        {message.topic: json.loads(message.value) for message in outcome.messages}
        for outcome in judged(registry, [json.dumps(spam).encode(), GOOD], also=also, models_field="models")
    )
    assert (list(blocked), list(allowed)) == (["verdicts", "mods"], ["verdicts", "topics"])
    assert blocked["mods"] == blocked["verdicts"] | {"text": spam["text"], "post": {"by.name": "丽", "absent": None}}
    assert allowed["topics"] == allowed["verdicts"] | {"results": {"topic": allowed["verdicts"]["results"]["topic"]}}


def failing(monkeypatch, error, when):
    classify = Engine.classify

    def fragile(engine, requests):
        if when([request.text for request in requests]):
            raise error
        return classify(engine, requests)

    monkeypatch.setattr(Engine, "classify", fragile)


def test_one_text_that_breaks_a_model_is_isolated_and_never_quoted(registry, monkeypatch, caplog):
    failing(monkeypatch, ValueError("poison"), lambda texts: "poison" in texts)
    outcomes = judged(registry, [GOOD] * 5 + [b'{"text": "poison"}'] + [GOOD] * 3)
    assert [outcome.reason for outcome in outcomes] == [None] * 5 + ["model_failed"] + [None] * 3
    assert "ValueError" in caplog.text and "poison" not in caplog.text


def test_a_window_that_does_not_fit_in_memory_is_halved(registry, monkeypatch):
    failing(monkeypatch, torch.OutOfMemoryError(), lambda texts: len(texts) > 3)
    assert all(outcome.verdict for outcome in judged(registry, [GOOD] * 6))


@pytest.mark.parametrize("error", [RuntimeError("CUDA error: device-side assert"), torch.OutOfMemoryError()])
def test_a_device_that_does_nothing_condemns_no_record(registry, monkeypatch, error):
    failing(monkeypatch, error, lambda texts: True)
    with pytest.raises(TextsiftError, match=r"device may be dead|out of memory"):
        judged(registry, [GOOD] * 4)
