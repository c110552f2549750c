"""A team's day in Chromium, by keyboard, against a real worker."""

import itertools
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.brokers import until
from harness.consoles import Team
from harness.processes import textsift
from tests.conftest import need
from textsift.console import accounts

# The toy label model knows subjects, so one of those stands in for a harm.
POLICY = [{"model": "spam", "label": "spam", "review": 0.5}, {"model": "labels", "label": "food", "review": 0.5}]
RULES = [{"name": "banned", "terms": ["heron"], "action": "block"}]
SPAM = "free prize winner claim cash <img src=x onerror=alert(1)>"
PASSWORD = "a long password"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]


@pytest.fixture
def page():
    need(shutil.which("chromium"), "Chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        page.set_default_timeout(90_000)
        yield page


def test_the_main_jobs(site, url, page, apache_kafka):
    trial, tried = f"{site.group}.trial", f"{site.group}.tried"  # a route that the console does not read
    for topic in (site.posts, trial):
        site.broker.create(topic, 1)
    routes = [{"input": site.posts, "output": site.verdicts}, {"input": trial, "output": tried}]
    site.thread(routes=routes, policy=POLICY, rules=RULES, learning={"snapshot_seconds": 0}).ready()
    team, probes = Team(site, url), itertools.count()
    with team.database.writing() as db:
        accounts.add(db, "ann", "admin", accounts.hashed(PASSWORD))
    console = team.process().ready()
    posts = [("kind", "the coach won the match", "u1"), ("spam", SPAM, "u1"), ("bird", "the heron scored a goal", "u2")]
    site.broker.send(site.posts, [{"id": id, "text": text, "author": author} for id, text, author in posts])
    until(lambda: console.metric("textsift_console_records_total", outcome="read") >= 3)

    problems, addresses = [], set()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: addresses.add(request.url.split("/")[2]))
    main = page.get_by_role("main")

    def press(key, shown):
        with page.expect_navigation():
            page.keyboard.press(key)
        expect(main).to_contain_text(shown)

    def sign_in(name):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        press("Enter", "Longest wait")

    def correction():
        """What the worker says of the same text now."""
        site.broker.send(trial, [{"id": (id := f"probe{next(probes)}"), "text": SPAM}])
        found = until(lambda: [verdict for verdict in site.broker.verdicts(tried) if verdict["id"] == id])
        return found[0]["results"]["spam"].get("correction")

    page.goto(team.address)
    sign_in("ann")
    press("g", SPAM)
    expect(page.get_by_role("complementary")).to_contain_text("the coach won the match")
    expect(page.locator("mark").first).to_have_text(re.compile("free|prize|winner|claim|cash"))
    press("a", "You allowed case 1")
    assert until(correction)["id"].endswith("-spam")
    press("u", "The decision is taken back")
    until(lambda: not correction())

    ticked = {box.get_attribute("value") for box in page.get_by_role("checkbox", checked=True).all()}
    ticked ^= {page.get_by_role("checkbox").nth(1).get_attribute("value")}
    page.keyboard.press("2")
    page.keyboard.press("n")
    page.keyboard.type("a bad scam")  # whose letters are keys too
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press("b", "You blocked case 1")
    decisions = until(
        lambda: len(own := [d for d in site.broker.verdicts(team.decisions) if d["id"] == "spam"]) > 2 and own
    )
    assert [(d["action"], set(d["labels"]), d["moderator"]) for d in decisions] == [
        ("allow", set(), "ann"),
        ("review", set(), "ann"),
        ("block", ticked, "ann"),
    ]

    page.get_by_role("link", name="People").click()
    form = page.get_by_role("form", name="Add someone")
    form.get_by_label("Name").fill("bob")
    form.get_by_label("First password").fill(PASSWORD)
    press("Enter", "The user is added")
    page.get_by_role("button", name="Sign out").click()
    sign_in("bob")
    appeals = [{"id": "spam", "note": "It was a raffle"}, {"id": "bird", "note": "Only a bird"}]
    site.broker.send(team.appeals, [{"value": appeal, "partition": 0} for appeal in appeals])
    until(lambda: console.metric("textsift_console_waiting_cases", queue="appeal") == 2)
    press("g", re.compile(r"a bad scam.*It was a raffle", re.S))
    expect(main).to_contain_text(re.compile(r"blocked.*by\s+ann", re.S))
    press("s", "Only a bird")
    expect(page.locator("mark", has_text="heron")).to_have_text("heron")
    press("a", "You allowed")

    page.get_by_role("link", name="Quality").click()
    expect(page.get_by_role("img", name="Precision of review")).to_be_visible()
    page.get_by_role("link", name="History").click()
    page.get_by_label("Author").fill("u2")
    press("Enter", "the heron scored a goal")
    done = textsift("forget", "--author", "u2", "--config", console.config)
    assert done.returncode == 0 and "the console:\n  removed posts: 1, appeals: 1" in done.stdout, done
    page.goto(f"{team.address}/history?post=bird")
    expect(main).to_contain_text(re.compile(r"erased on request.*allowed.*bob", re.S))
    assert (problems, addresses) == ([], {f"127.0.0.1:{team.port}"})
