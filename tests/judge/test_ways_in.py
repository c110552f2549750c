"""Every way in gives a post the same verdict."""

import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.web.conftest import Api
from textsift import Classifier
from textsift.admin.samples import try_route
from textsift.config.loading import load_settings
from textsift.daemon.pipeline.processor import WindowProcessor
from textsift.data.layout import Layout
from textsift.decision.policy import ACTIONS, Policy
from textsift.evaluation.sample import Scored, read_sample
from textsift.judge.step import Judge, direct
from textsift.messages.formats.decoders import PLAIN_DECODERS
from textsift.messages.records import Partition, Record
from textsift.models.engine import Engine
from textsift.serving.inference import InferenceQueue
from textsift.serving.loading import ModelSet
from textsift.serving.registry import ModelRegistry

SPAM = "free prize winner claim cash"
POSTS = [
    {"id": "plain", "text": "<p>goal match today</p>"},
    {"id": "score", "text": SPAM},
    {"id": "field", "text": SPAM, "role": "staff"},
    {"id": "term", "text": "goal <b>match</b> coach today"},
    {"id": "link", "text": '<a href="https://bad.example/x">goal match today</a>'},
    {"id": "sign", "text": f"{SPAM} {SPAM} {SPAM} kill myself"},
    {"id": "empty", "text": ""},
]
RECORDS = [Record(Partition("posts", 0), i, None, json.dumps(post).encode()) for i, post in enumerate(POSTS)]
CONFIG = """
routes = [{input = "posts", markup = "html"}]
policy = [
    {model = "spam", label = "spam", review = 0.3, block = 0.5},
    {model = "labels", label = "food", review = 0.99},
]
rules = [
    {name = "staff", field = "role", values = ["staff"], action = "allow"},
    {name = "terms", terms = ["match coach"], action = "review"},
    {name = "hosts", domains = ["bad.example"], action = "block"},
]
"""


@pytest.fixture(scope="module")
def config(bundles, tmp_path_factory):
    path = tmp_path_factory.mktemp("judge") / "textsift.toml"
    path.write_text(CONFIG + "[models]\n" + "".join(f"{name} = '{at}'\n" for name, at in bundles.items()), "utf-8")
    return path


@pytest.fixture(scope="module")
def settings(config):
    return load_settings(config, {})


@pytest.fixture(scope="module")
def registry(settings, loader):
    return ModelRegistry(ModelSet.load(settings, loader))


@pytest.fixture(scope="module")
def classifier(config):
    return Classifier(config=config, device="cpu")


def streamed(registry, settings, records=RECORDS, context=None):
    """Each record's messages, without their `source`."""
    with InferenceQueue(10_000, 10_000).running() as queue:
        limits = dict.fromkeys(["dead", *settings.outputs], 100_000)
        processor = WindowProcessor(registry, queue, settings.routes, "dead", limits, context=context)
        outcomes = processor.finish(processor.begin(records))
    messages = [[json.loads(message.value) for message in outcome.messages] for outcome in outcomes]
    return [[{key: value for key, value in m.items() if key != "source"} for m in each] for each in messages]


@pytest.fixture(scope="module")
def verdicts(registry, settings):
    return [verdict for (verdict,) in streamed(registry, settings)]


def test_the_posts_take_every_path_through_the_decision(verdicts):
    actions = [verdict["action"] for verdict in verdicts[:6]]
    assert actions == ["allow", "block", "allow", "review", "block", "review"]


def test_http(registry, verdicts):
    with ExitStack() as stack:
        api = Api(stack, registry, [{"markup": "html"}])
        assert api.client.post("/v1/classify", json={"posts": POSTS}).json()["verdicts"] == verdicts


def test_python(classifier, verdicts):
    assert list(classifier.classify_events(POSTS)) == verdicts


def test_check(registry, settings, verdicts):
    served = registry.served
    judge = Judge(direct(served.engine), served.models.policy)
    trial = try_route(settings.routes[0], PLAIN_DECODERS["json"], RECORDS, list(settings.models), judge)
    rules = [[f" by the rule {cause['rule']}" for cause in v["because"] if "rule" in cause] for v in verdicts]
    assert trial.verdicts == Counter(v["action"] + "".join(by[:1]) for v, by in zip(verdicts, rules, strict=True))


def test_policy(classifier, verdicts, tmp_path):
    (path := tmp_path / "posts.jsonl").write_text("\n".join(map(json.dumps, POSTS)))
    scored = Scored.by(classifier, read_sample(path, Layout(), [], "html", labelled=False))
    thresholds = classifier.policy.thresholds
    assert [scored.verdict(row, thresholds).message(post["id"]) for row, post in enumerate(POSTS)] == verdicts
    assert [ACTIONS[action] for action in scored.actions(thresholds)] == [verdict["action"] for verdict in verdicts]


def test_a_shadow_gives_what_it_would_if_it_were_served(config, bundles, loader, verdicts):
    """The served models are the same, but with no thresholds or rules, so the two differ wherever it flags a post."""
    trial = {"bundle": str(bundles["spam"]), "share": 1, "output": "trials"}
    settings = load_settings(config, {"shadow.spam": trial})
    models = ModelSet.load(settings, loader)
    messages = streamed(ModelRegistry(replace(models, policy=Policy([]))), settings)
    assert {each[1]["id"]: each[1]["shadow"] for each in messages if len(each) > 1} == {
        verdict["id"]: {
            "action": verdict["action"],
            "because": verdict["because"],
            "result": verdict["results"]["spam"],
        }
        for verdict in verdicts
        if verdict["action"] != "allow"
    }


def test_context_sees_a_window_once_with_its_records_and_has_the_last_word(registry, settings, monkeypatch):
    class Strict:
        def decide(self, policy, posts, classifications):
            seen.append([(post.id, post.route.input, post.record.offset) for post in posts])
            return [replace(verdict, action="block") for verdict in map(policy.decide, classifications, posts)]

    def fragile(engine, requests):
        if any(request.text == "poison" for request in requests):
            raise ValueError("poison")
        return classify(engine, requests)

    seen, classify = [], Engine.classify
    monkeypatch.setattr(Engine, "classify", fragile)
    records = [RECORDS[0], replace(RECORDS[1], value=b'{"text": "poison"}'), RECORDS[2]]
    first, letter, last = streamed(registry, settings, records, Strict())
    assert seen == [[("plain", "posts", 0), ("field", "posts", 2)]]
    assert (first[0]["action"], letter, last[0]["action"]) == ("block", [{"text": "poison"}], "block")
