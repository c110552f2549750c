"""The recipes in examples/, on made-up events in their services' shapes, with the starters."""

import json
import tomllib

import pytest

from harness.brokers import ROOT, until
from harness.processes import textsift
from harness.workers import write_config
from textsift import Classifier
from textsift.admin.checks import findings
from textsift.config.loading import load_settings
from textsift.config.settings import Route
from textsift.messages.posts import read_post

SCAM = "Congratulations! You have won a free cash prize. Call 09061230000 now to claim"
KIND = "Lovely walk by the river this morning"
UNSENT = "__debezium_unavailable_value"
MENTION = (
    '<span class="h-card"><a href="https://social.example/@sam" class="u-url mention">@<span>sam</span></a></span>'
)


def status(content, **fields):
    return {"id": "11", "spoiler_text": "", "content": content, "account": {"acct": "kim"}, "reblog": None} | fields


def commit(operation="create", collection="post", **record):
    change = {"operation": operation, "collection": f"app.bsky.feed.{collection}", "rkey": "k", "cid": "c"}
    return {"did": "did:plc:example", "kind": "commit", "commit": change | ({"record": record} if record else {})}


def message(operation="create", **record):
    """A commit as Jetstream's subscribeEvents sends it."""
    about = {"$type": "network.bsky.jetstream.subscribeEvents#commit", "did": "did:plc:example", "seq": 1}
    return {"$type": "message", "payload": about | commit(operation, **record)["commit"]}


def streamed(event, payload):
    return {"stream": ["public"], "event": event, "payload": json.dumps(payload)}


def change(op, after, before=None):
    return {"schema": {"type": "struct"}, "payload": {"before": before, "after": after, "op": op}}


# By input topic: each event, and what is to become of it.
EVENTS = {
    "mastodon.statuses": [
        (status(f"<p>{MENTION} {KIND}</p>"), "allow"),
        (status("<p>hello</p>", spoiler_text=SCAM), "flag"),
        (status("", media_attachments=[{"description": None}, {"description": SCAM}]), "flag"),
        (status("", reblog=status(f"<p>{SCAM}</p>")), "flag"),
        (status(f"<p>{SCAM}</p>", account={"acct": "admin"}), "allow"),
        (status(f'<p><a href="https://www.scam.example/a">{KIND}</a></p>'), "flag"),
        (status(f"<p>{KIND}</p>", spoiler_text="CW <https://scam.example/win>"), "flag"),
        (streamed("update", status(f"<p>{KIND}</p>")), "allow"),
        (streamed("status.update", status("", reblog=status(f"<p>{SCAM}</p>"))), "flag"),
        (streamed("update", status(f"<p>{SCAM}</p>", account={"acct": "admin"})), "allow"),
        ({"event": "delete", "payload": "11"}, "missing_text"),
    ],
    "bluesky.jetstream": [
        (commit(text=KIND, langs=["en"]), "allow"),
        (commit(text="", embed={"images": [{"alt": SCAM}]}), "flag"),
        (commit(text="", embed={"media": {"external": {"title": SCAM}}}), "flag"),
        (commit(text="", embed={"items": [{"alt": ""}, {"alt": SCAM}]}), "flag"),
        (message(text=KIND), "allow"),
        (message(text="", embed={"media": {"items": [{"alt": SCAM}]}}), "flag"),
        (message("delete"), "only"),
        (commit("delete"), "only"),
        (commit(collection="like", subject={"cid": "c"}), "only"),
        ({"did": "did:plc:example", "kind": "identity", "identity": {"handle": "sam.example"}}, "only"),
    ],
    "shop.public.comments": [
        (change("c", {"id": 7, "title": None, "body": KIND}), "allow"),
        (change("u", {"id": 7, "title": "Hello", "body": SCAM}), "flag"),
        (change("u", {"id": 7, "title": None, "body": UNSENT}), "missing_text"),
        (change("d", None, {"id": 7, "body": SCAM}), "only"),
    ],
    "shop.app.comments": [(change("c", json.dumps({"_id": {"$oid": "0a"}, "body": SCAM})), "flag")],
}
RECIPES = [tomllib.loads(path.read_text(encoding="utf-8")) for path in (ROOT / "examples").glob("*.toml")]
ROUTES = [route for recipe in RECIPES for route in recipe["routes"]]
RULES = [rule for recipe in RECIPES for rule in recipe.get("rules", [])]


def flagged(verdict):
    return "allow" if verdict["action"] == "allow" else "flag"


def test_every_event_has_its_outcome_through_kafka(site):
    assert {route["input"] for route in ROUTES} == EVENTS.keys()
    routes = [route | {"input": f"{site.group}.{route['input']}", "output": site.verdicts} for route in ROUTES]
    expected = {}
    for topic, events in EVENTS.items():
        site.broker.create(topic := f"{site.group}.{topic}", 1)
        site.broker.send(topic, [{"value": event, "partition": 0} for event, _ in events])
        expected |= {(topic, offset): outcome for offset, (_, outcome) in enumerate(events)}
    settings = {"routes": routes, "rules": RULES, "models": {"spam": "starter:spam"}}
    worker = site.thread(**settings).ready()
    judged = {place: outcome for place, outcome in expected.items() if outcome in ("allow", "flag")}
    verdicts = site.broker.verdicts(site.verdicts, len(judged))
    assert {(v["source"]["topic"], v["source"]["offset"]): flagged(v) for v in verdicts} == judged
    jetstream = f"{site.group}.bluesky.jetstream"
    until(lambda: worker.metric("textsift_skipped_total", topic=jetstream, reason="only") == 4)
    until(lambda: worker.metric("textsift_rule_matches_total", rule="blocked-domains") == 2)
    assert site.broker.read(site.dead_letters) == []


@pytest.mark.parametrize(
    ("topic", "event", "id", "text"),
    [
        ("bluesky.jetstream", commit(text="hi"), "c", "hi"),
        ("bluesky.jetstream", message(text="hi", embed={"items": [{"alt": "a cat"}]}), "c", "hi\na cat"),
        ("mastodon.statuses", status("<p>hi</p>"), "11", "hi"),
        ("mastodon.statuses", streamed("update", status("<p>hi</p>", spoiler_text="a<b>c")), "11", "a<b>c\nhi"),
        ("shop.public.comments", change("u", {"id": 7, "title": "hi", "body": UNSENT}), 7, "hi"),
    ],
)
def test_each_shape_of_event_gives_its_id_and_just_its_text(topic, event, id, text):
    (route,) = [Route(**route) for route in ROUTES if route["input"] == topic]
    post = read_post(event, route, [], "its place")
    assert (post.id, post.text) == (id, text)


def test_check_says_what_would_become_of_a_routes_records(site, apache_kafka):
    site.broker.create(site.posts)
    site.broker.send(site.posts, [*[{"kind": "post", "body": "blue heron"}] * 3, {"kind": "like"}])
    rules = [{"name": "birds", "terms": ["heron"], "action": "block"}]
    policy = [{"model": "labels", "review": 0.5}, {"model": "labels", "label": "food", "review": 0.8}]
    config = site.config(route={"text_field": "body", "only": {"kind": "post"}}, rules=rules, policy=policy)
    said = "\n".join(finding.text for finding in findings(load_settings(config)))
    assert "4 records, 3 would get block by the rule birds; 1 would be skipped (only)" in said
    assert "labels/food: review from 0.8 does nothing" in said
    (wrong,) = [finding for finding in findings(load_settings(site.config())) if finding.level == "FIX"]
    assert "4 would be dead-lettered (missing_text: no text at `text`)" in wrong.text


@pytest.fixture
def config(bundles, tmp_path):
    route = {"input": "events", "text_field": ["title", "body"], "markup": "html", "only": {"kind": "post"}}
    return write_config(
        tmp_path / "c.toml", {"models": {"spam": str(bundles["spam"])}, "routes": [route], "rules": RULES}
    )


def test_classify_and_the_python_api_apply_routes_and_rules_alike(config, tmp_path):
    events = [
        {"kind": "post", "title": "today", "body": "<p>claim <b>fr</b>ee cash&#32;prize</p>"},
        {"kind": "post", "body": "claim free cash prize", "account": {"acct": "admin"}},
        {"kind": "post", "body": "<a href='//scam.example'>goal</a>"},
    ]
    others = [{"kind": "like"}, {"kind": "post"}]
    classifier = Classifier(config=config)
    *verdicts, skipped, rejected = classifier.classify_events([*events, *others], explain=True)
    assert (skipped, rejected["rejected"]) == ({"id": 4, "skipped": "only"}, "missing_text")
    assert [(v["action"], v["because"][0].get("rule")) for v in verdicts] == [
        ("block", None),
        ("allow", "staff"),
        ("block", "blocked-domains"),
    ]
    spam = verdicts[0]["results"]["spam"]
    assert spam["scores"] == pytest.approx(
        classifier.classify(["today\nclaim free cash prize"])[0]["results"]["spam"]["scores"], abs=1e-3
    )
    assert spam["reasons"]["spam"]
    assert all(events[0][r["field"]][r["start"] : r["end"]] == r["text"] for r in spam["reasons"]["spam"])
    assert classifier.classify([events[2]["body"]], markup="html")[0]["because"] == verdicts[2]["because"]
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    for options in (["--route", "events"], ["--text-column", "title", "--text-column", "body", "--markup", "html"]):
        ran = textsift("classify", tmp_path / "events.jsonl", "--config", config, "--explain", *options)
        assert (list(map(json.loads, ran.stdout.splitlines())), ran.stderr.count("no row has")) == (verdicts, 0)
