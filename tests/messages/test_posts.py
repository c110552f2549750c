import json

import pytest

from textsift.config.settings import Route
from textsift.messages.dead_letters import Rejected
from textsift.messages.posts import Skipped, read_post


def outcome(fields, **route):
    try:
        return read_post(fields, Route(**route), ["spam", "topic"], "place")
    except (Skipped, Rejected) as none:
        return type(none).__name__, none.reason


def test_several_fields_are_joined_in_order():
    fields = {"title": "", "body": json.dumps({"text": "b"}), "images": [{"alt": "c"}, {"alt": None}, {"alt": "d"}]}
    assert outcome(fields, text_field=["images.1.alt", "title", "body.text", "gone", "images.*.alt"]).text == "b\nc\nd"


def test_only_skips_every_other_record():
    only = {"kind": "commit", "commit": {"operation": ["create", "update"]}, "langs": "en", "v": 2}
    good = {"text": "a", "kind": "commit", "commit": {"operation": "update"}, "langs": ["zh", "en"], "v": 2}
    assert outcome(good, only=only).text == "a"
    for change in ({"kind": "account"}, {"commit": None}, {"langs": []}, {"v": 3}, {"kind": {"commit": 1}}):
        assert outcome(good | change, only=only) == ("Skipped", "only")


def test_a_missing_text_is_skipped_on_request_and_a_wrong_one_never():
    assert outcome({}, text_field=["a", "b.*"]) == ("Rejected", "missing_text")
    assert outcome({"a": None, "b": []}, text_field=["a", "b.*"], missing_text="skip") == ("Skipped", "missing_text")
    assert outcome({"a": "x", "b": [5]}, text_field=["a", "b.*"], missing_text="skip") == ("Rejected", "invalid_text")


def test_the_route_says_where_a_post_may_choose_its_models():
    fields = {"text": "a", "models": [{"make": "Fiat"}], "meta": {"run": ["topic"]}}
    assert outcome(fields, models_field="models") == ("Rejected", "invalid_models")
    assert outcome(fields).models == outcome({"text": "a", "models": ["topic"]}).models == ["spam", "topic"]
    assert outcome(fields, models_field="meta.run").models == ["topic"]


@pytest.mark.parametrize(
    ("word", "field", "sent"),
    [("Win", "title", "Win"), ("free", "body", "fr<b>ee"), ("prize", "body", "&#112;rize"), ("cash", "alts.1", "cash")],
)
def test_a_reason_points_into_its_field_as_that_was_sent(word, field, sent):
    fields = {"title": "😀 Win", "body": "<p>a fr<b>ee</b></p>\n<p>&#112;rize</p>", "alts": ["", "big cash"]}
    post = outcome(fields, text_field=["title", "body", "alts.*"], markup="html")
    start = post.text.index(word)
    reason = post.located({"start": start, "end": start + len(word), "text": word, "weight": 1.0})
    source = (fields | {"alts.1": fields["alts"][1]})[reason["field"]]
    assert (reason["field"], reason["text"], source[reason["start"] : reason["end"]]) == (field, sent, sent)


def test_only_the_markup_fields_are_read_as_html():
    route = Route(text_field=["alts.*", "body"], markup="html", markup_fields=["body"])
    assert read_post({"alts": ["a<b then c>d"], "body": "<p>hi</p>"}, route, [], 1).text == "a<b then c>d\nhi"
    with pytest.raises(ValueError, match="'title', which is not in `text_field`"):
        Route(markup="html", markup_fields=["title"])
