"""The official clients of OpenAI and of Google, with nothing changed but the URL."""

import json

import openai
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from hypothesis import given
from hypothesis import strategies as st
from openai.types import ModerationCreateResponse
from openai.types.moderation import Categories

from tests.web.conftest import BOTH, SPAM, SPORTS
from textsift.config.settings import STARTERS, ApiSettings, RuleSettings
from textsift.daemon.web.hosted.comments import sentence_spans, utf16_spans
from textsift.daemon.web.hosted.mapping import ATTRIBUTES, CATEGORIES, LabelMapping, check_mappings
from textsift.decision.policy import Policy
from textsift.decision.rules.rule import Rule
from textsift.decision.thresholds import Threshold
from textsift.errors import UsageError
from textsift.models.manifest import manifests_of
from textsift.serving.loading import ModelSet
from textsift.serving.registry import ModelRegistry

# The toy models know no abuse, so their labels stand in.
MAPPED = {
    "categories": {"hate": ["sports"], "hate/threatening": ["sports & food"]},
    "attributes": {"TOXICITY": ["sports"], "INSULT": ["food", "tech"]},
}


@pytest.fixture
def api(start, tmp_path, bundles):
    (tmp_path / "keys").write_text("shop-key")
    routes = [{"models": ["spam", "labels"]}]
    return start(routes=routes, keys_file=tmp_path / "keys", max_posts=4, **MAPPED)


def verdicts(api, *texts):
    return api.classify(*texts, params={"key": "shop-key"}).json()["verdicts"]


def test_openais_client_reads_every_category(api):
    with openai.OpenAI(base_url=f"{api.url}/v1", api_key="shop-key") as client:
        texts = ["today we saw that again", SPORTS, BOTH, SPAM]
        raw = client.moderations.with_raw_response.create(model="omni-moderation-latest", input=texts)
        lone = client.moderations.create(input=BOTH)
        parts = client.moderations.create(input=[{"type": "text", "text": text} for text in (SPORTS, "pasta oven")])
    results, expected = raw.parse().results, verdicts(api, *texts)
    ModerationCreateResponse.model_validate_json(raw.content, strict=True)
    assert set(CATEGORIES) == {field.alias or name for name, field in Categories.model_fields.items()}
    assert [result.flagged for result in results] == [False, True, True, False]
    assert expected[3]["action"] != "allow"  # spam, which has no category
    for result, verdict in zip(results, expected, strict=True):
        labels, scores = verdict["results"]["labels"]["labels"], verdict["results"]["labels"]["scores"]
        assert result.categories.hate == ("sports" in labels)
        assert result.categories.hate_threatening == ({"sports", "food"} <= set(labels))
        assert result.category_scores.hate_threatening == pytest.approx(scores["sports"] * scores["food"], abs=1e-4)
        assert (result.categories.illicit, result.category_scores.illicit) == (False, 0)
        assert (result.category_applied_input_types.hate, result.category_applied_input_types.illicit) == (["text"], [])
        assert result.textsift == verdict
    assert [result.categories.hate_threatening for result in results[1:3]] == [False, True]
    assert lone.results[0].category_scores == results[2].category_scores
    assert expected[0]["results"]["labels"]["model"] in lone.model
    assert [part.textsift for part in parts.results] == verdicts(api, f"{SPORTS}\npasta oven")


def test_flagged_means_a_true_category_or_a_rule(start, registry):
    marks = {"allow": "^ ", "review": r"\t", "block": " $"}  # which leave the scores as they are
    rules = [Rule.load(RuleSettings(name=action, pattern=mark, action=action)) for action, mark in marks.items()]

    def moderated(thresholds, *texts):
        api = start(ModelRegistry(ModelSet(registry.served.models.bases, Policy(thresholds, rules))), **MAPPED)
        results = api.client.post("/v1/moderations", json={"input": texts}).json()["results"]
        return [(result["flagged"], result["categories"]["hate"]) for result in results]

    food = "pasta recipe oven"
    texts = [food, f"{food}\t", f"{food} ", SPORTS, f" {SPORTS}", f" {SPORTS} "]
    expected = [(False, False), (True, False), (True, False), (True, True), (False, False), (True, False)]
    assert moderated([Threshold("labels", "food", 0.5)], *texts) == expected
    # A policy that reviews from a lower score than gives the label still flags the post.
    assert moderated([Threshold("labels", "sports", 0.0)], food) == [(True, True)]


def test_openais_client_raises_its_own_errors(api):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    with openai.OpenAI(base_url=f"{api.url}/v1", api_key="shop-key") as client:
        for wrong, code, param in [
            ([{"type": "text", "text": "look"}, image], "unsupported_input", "input[1]"),
            (["a", 1], "invalid_type", "input[1]"),
            ([{"type": "text"}], "invalid_type", "input[0]"),
            (None, "invalid_type", "input"),
            ("a" * 40_001, "string_above_max_length", "input"),
            (["a", "a\n" * 2001], "string_above_max_length", "input[1]"),
            (["a"] * 5, "too_many_posts", "input"),
        ]:
            with pytest.raises(openai.BadRequestError) as raised:
                client.moderations.create(input=wrong)
            assert (raised.value.code, raised.value.param) == (code, param)
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").moderations.create(input="a")


def analyzer(api, key="shop-key"):
    url = f"{api.url}/$discovery/rest?version=v1alpha1"
    client = discovery.build(
        "commentanalyzer", "v1alpha1", developerKey=key, discoveryServiceUrl=url, static_discovery=False
    )

    def analyze(text, attributes, **more):
        with client:
            body = {"comment": {"text": text}, "requestedAttributes": attributes} | more
            return client.comments().analyze(body=body).execute()

    return analyze


def test_googles_client_gets_scores_thresholds_and_spans(api):
    analyze, text = analyzer(api), f"😀 {SPORTS}. pasta recipe oven!"
    whole, first, second = (v["results"] for v in verdicts(api, text, f"😀 {SPORTS}.", "pasta recipe oven!"))

    def score(results, label, model="labels"):
        return {"value": pytest.approx(results[model]["scores"][label], abs=1e-3), "type": "PROBABILITY"}

    plain = analyze(text, {"SPAM": {}}, clientToken="c-1", doNotStore=True, context={"entries": [{"text": "a"}]})
    spam = score(whole, "spam", "spam")
    assert plain == {
        "attributeScores": {"SPAM": {"spanScores": [{"begin": 0, "end": 45, "score": spam}], "summaryScore": spam}},
        "languages": ["en"],
        "detectedLanguages": ["en"],
        "clientToken": "c-1",
    }
    asked = {"TOXICITY": {}, "INSULT": {"scoreThreshold": 0.9}, "SPAM": {"scoreThreshold": 0.999}}
    scores = analyze(text, asked, spanAnnotations=True, languages=["fi", "zh-Hant"])["attributeScores"]
    assert scores["TOXICITY"]["summaryScore"] == score(whole, "sports") and "SPAM" not in scores
    assert [span["score"] for span in scores["TOXICITY"]["spanScores"]] == [score(r, "sports") for r in (first, second)]
    assert scores["INSULT"]["spanScores"] == [{"begin": 27, "end": 45, "score": score(second, "food")}]


def test_googles_client_may_name_each_of_the_starters_languages(api):
    for language in ("es", "fr", "de", "pt-BR", "ru"):
        answer = analyzer(api)("привет", {"SPAM": {}}, languages=[language])
        assert (answer["languages"], answer["detectedLanguages"]) == ([language], ["ru"])


def test_googles_client_raises_its_own_errors(api):
    analyze = analyzer(api)
    for text, attributes, more, kind in [
        ("", {"SPAM": {}}, {}, "COMMENT_EMPTY"),
        ("a" * 40_001, {"SPAM": {}}, {}, "COMMENT_TOO_LONG"),
        ("a", {}, {}, "NO_REQUESTED_ATTRIBUTES"),
        ("a", {"SPAM": {}, "THREAT": {}}, {}, "INVALID_REQUEST"),  # which the toys cannot score
        ("a", {"FLIRTATION": {}}, {}, "INVALID_REQUEST"),
        ("a", {"SPAM": {"scoreType": "PERCENTILE"}}, {}, "INVALID_REQUEST"),
        ("a", {"SPAM": {}}, {"languages": ["fi"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
    ]:
        with pytest.raises(HttpError) as raised:
            analyze(text, attributes, **more)
        assert (raised.value.status_code, raised.value.error_details[0]["errorType"]) == (400, kind)
    dropping = analyze("a", {"SPAM": {}, "THREAT": {}}, dropUnsupportedAttributes=True)
    assert list(dropping["attributeScores"]) == ["SPAM"]
    with pytest.raises(HttpError, match="401"):
        analyzer(api, "wrong")("a", {"SPAM": {}})


def test_perspectives_route_is_as_lenient_as_googles_json(api):
    text = f'{SPAM} {{a: "b"}}'
    bodies = [
        json.dumps({"comment": {"text": text}, "requestedAttributes": {"SPAM": {}}}),
        json.dumps({"comment": {"text": text}, "requested_attributes": {"SPAM": None}, "span_annotations": "false"}),
        f'{{comment: {{text: {json.dumps(text)}}}, languages: "en", clientToken: null,'
        " requestedAttributes: {SPAM:{}} }",
    ]
    responses = [api.client.post("/v1alpha1/comments:analyze?key=shop-key", content=body) for body in bodies]
    assert responses[0].is_success and len({response.text for response in responses}) == 1
    assert responses[0].headers["textsift-action"] == verdicts(api, text)[0]["action"] != "allow"


def test_discovery_sends_a_client_back_through_its_proxy(api):
    proxied = {"Host": "moderation.example", "X-Forwarded-Proto": "https"}
    assert api.client.get("/$discovery/rest", headers=proxied).json()["rootUrl"] == "https://moderation.example/"


def test_the_starters_serve_every_attribute_and_the_documented_categories():
    manifests = manifests_of(STARTERS)
    assert LabelMapping(ATTRIBUTES, {}).formulas(manifests).keys() == ATTRIBUTES.keys()
    served = LabelMapping(CATEGORIES, {}).formulas(manifests).keys()
    assert served | {"illicit"} == {name for name in CATEGORIES if CATEGORIES[name]}
    assert ("illicit" in served) == ("illicit" in manifests["labels"].labels)


def test_a_label_with_the_very_name_serves_it_and_a_setting_beats_that():
    own = {"mine": manifests_of(STARTERS)["labels"].model_copy(update={"labels": ["Illicit", "drugs & arms"]})}
    assert LabelMapping(CATEGORIES, {}).formulas(own)["illicit"].alternatives == [(("mine", "Illicit"),)]
    mapped = LabelMapping(CATEGORIES, {"illicit": ["drugs & arms"]}).formulas(own)
    assert mapped["illicit"].alternatives == [(("mine", "drugs & arms"),)]
    assert LabelMapping(CATEGORIES, {"illicit": []}).formulas(own) == {}
    for wrong, problem in (
        ({"categories": {"rude": []}}, "has no 'rude'"),
        ({"attributes": {"A": ["illicit & b"]}}, "'b'"),
    ):
        with pytest.raises(UsageError, match=problem):
            check_mappings(ApiSettings(**wrong), own)


@given(st.text(' \n.!?。”"ab好😀', min_size=1), st.integers(1, 5))
def test_spans_cover_all_but_the_spaces_in_utf_16(text, most):
    spans, units = sentence_spans(text, most), text.encode("utf-16-le")
    pieces = [units[2 * begin : 2 * end].decode("utf-16-le") for begin, end in utf16_spans(text, spans)]
    assert pieces == [text[begin:end] for begin, end in spans] and 1 <= len(spans) <= most
    assert "".join("".join(pieces).split()) == "".join(text.split())
