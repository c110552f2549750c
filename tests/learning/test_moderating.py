"""Corrections through the commands that a moderator uses, on Apache Kafka."""

import json

import pytest

from harness.brokers import until
from harness.processes import textsift
from harness.toys import examples
from tests.learning.test_corrections import ABOUT_PETS, COPIES, SCAM
from tests.learning.test_learner import progress
from textsift import Classifier
from textsift.data.files import Layout
from textsift.data.labelling import read_examples

pytestmark = pytest.mark.usefixtures("apache_kafka")

QUICK = {"snapshot_seconds": 0.1}


def command(site, *arguments, code=0, stdin=""):
    done = textsift(*arguments, "--config", site.config(), stdin=stdin)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def listed(site, *arguments):
    return [json.loads(line) for line in command(site, "feedback", "list", "--json", *arguments).splitlines()]


def verdicts(site, text, partitions=1):
    before = len(site.broker.read(site.verdicts))
    site.broker.send(site.posts, [{"value": {"id": before, "text": text}, "partition": p} for p in range(partitions)])
    return [verdict for verdict in site.broker.verdicts(site.verdicts, before + partitions) if verdict["id"] == before]


def test_two_workers_serve_a_correction_and_it_outlives_the_learner(site):
    site.broker.create(site.posts, 2)
    site.models = {"spam": site.models["spam"]}
    settings = {"options": {"session_timeout_ms": 3000}, "learning": QUICK | {"corrections": True}}
    workers = [worker.ready() for worker in [site.process(**settings) for _ in range(2)]]
    until(lambda: verdicts(site, SCAM, 2) and all(worker.metric("textsift_verdicts_total") for worker in workers))
    assert [verdict["action"] for verdict in verdicts(site, COPIES[1], 2)] == ["allow", "allow"]
    site.broker.send(site.feedback, [{"id": "f1", "model": "spam", "text": SCAM, "label": "spam"}])
    until(lambda: all(worker.metric("textsift_corrections", model="spam") for worker in workers))
    assert [verdict["action"] for verdict in verdicts(site, COPIES[0], 2)] == ["block", "block"]
    assert [verdict["action"] for verdict in verdicts(site, COPIES[1], 2)] == ["review", "review"]
    learner = until(lambda: next((worker for worker in workers if worker.metric("textsift_learner")), None))
    assert learner.metric("textsift_feedback_total", model="spam", outcome="wrong") == 1
    learner.process.kill()
    site.broker.send(site.feedback, [{"model": "spam", "text": ABOUT_PETS[0], "label": "ham"}])
    until(lambda: verdicts(site, SCAM)[0]["results"]["spam"]["model"].endswith(".0+2"), 90)
    assert [verdict["results"]["spam"]["correction"]["id"] for verdict in verdicts(site, COPIES[0], 2)] == ["f1", "f1"]


def test_send_tells_the_truth_and_undo_keeps_what_came_later(site, tmp_path):
    site.broker.create(site.posts)
    site.thread(learning=QUICK).ready()
    until(lambda: progress(site))

    def send(*arguments, **options):
        return command(site, "feedback", "send", *arguments, **options)

    typo = ["--model", "labels", "--text", f"{SCAM}\x1b[2J", "--label", "ptes", "--label", "Food", "--id", "typo"]
    assert "1 learned, 0 repeated, 0 refused\nlabels is now" in (said := send(*typo)) and "new labels: ptes\n" in said
    assert "0 learned, 1 repeated" in send(*typo)
    rows = [{"id": i, "model": "labels", "text": text, "labels": ["pets"]} for i, text in enumerate(ABOUT_PETS[:8])]
    rows += [
        {"model": "labels", "text": ABOUT_PETS[0], "labels": [], "unknown": ["pets"]},
        {"text": SCAM, "label": "pets"},
        {"model": "spam", "text": SCAM, "label": "scam"},
        {"model": "nope", "text": SCAM, "label": "spam"},
    ]
    said = send("--format", "jsonl", stdin="".join(json.dumps(row) + "\n" for row in rows), code=1)
    assert "sent 12" in said and "10 learned, 0 repeated, 2 refused" in said and "topic is now" in said
    assert "line 11: invalid_label: spam takes one of the labels ham, spam" in said and "line 12: unknown_model" in said

    assert ".1+9" in command(site, "feedback", "undo", "typo")
    assert progress(site, "labels").labels[3:] == ["pets"]
    assert "was undone" in command(site, "feedback", "undo", "typo", code=2)
    assert "no feedback has the id" in command(site, "feedback", "undo", "never", code=2)
    assert [p["outcome"] for p in listed(site)] == ["undone", "repeated", *["learned"] * 10, "refused", "refused"]
    table = command(site, "feedback", "list", "--outcome", "refused")
    assert "refused (unknown_model)" in table and "typo" not in table

    assert "cannot go back to 10" in command(site, "feedback", "rollback", "--model", "labels", "--to", "10", code=2)
    out = ["--model", "labels", "--rows", tmp_path / "rows.jsonl", "--out", tmp_path / "bundle"]
    assert "left out 1 undone, 1 repeated, 1 replaced" in command(site, "feedback", "export", *out)
    written = read_examples([tmp_path / "rows.jsonl"], Layout(), many=True)
    assert [(row.text, row.labels) for row in written] == [(ABOUT_PETS[0], ())] + [
        (t, ("pets",)) for t in ABOUT_PETS[1:8]
    ]
    (verdict,) = Classifier({"labels": tmp_path / "bundle"}).classify([ABOUT_PETS[1]])
    assert (verdict["action"], verdict["results"]["labels"]["correction"]["id"]) == ("review", 1)

    assert ".2+3" in command(site, "feedback", "rollback", "--model", "labels", "--to", "3")
    assert [p["cause"] for p in listed(site, "--model", "labels", "--last", "7")] == [None, *["rollback"] * 6]


def test_corrections_start_where_the_topic_learner_stands(site):
    site.broker.create(site.posts)
    worker = site.thread(learning=QUICK | {"corrections": False}).ready()
    send = ["feedback", "send", "--model", "spam", "--text", SCAM, "--label", "spam"]
    assert "learning.corrections is off" in command(site, *send, code=1)
    worker.stop()
    assert "1 waiting" in command(site, "feedback", "send", "--text", SCAM, "--label", "pets", "--wait", "0")
    site.thread(learning=QUICK).ready()
    until(lambda: progress(site).updates and progress(site, "spam"))
    assert [piece["outcome"] for piece in listed(site)] == ["refused", "learned"]
    command(site, "dead-letters", "replay")
    until(lambda: progress(site, "spam").updates == 1)


def test_review_sends_what_the_keys_say_and_remembers_its_place(site):
    site.broker.create(site.posts, 1)
    site.thread(learning=QUICK, route={"copy_text": True}).ready()
    junk = [row.text for row in examples("spam", 20, seed=2) if row.labels == ("spam",)]
    texts = [junk[0], f"{SCAM}\x1b[2J\nsent nothing", junk[1], "goal match coach", "pasta recipe oven"]
    site.broker.send(site.posts, [{"text": text} for text in texts])
    stored = site.broker.verdicts(site.verdicts, 5)
    until(lambda: progress(site))

    shown = command(site, "review", stdin="y?2sq")
    assert "\\x1b[2J\n│ sent nothing" in shown and "\x1b" not in shown and "sent feedback on 2 posts" in shown
    assert any(word in shown.split("←")[1].splitlines()[0] for word in junk[0].split())
    shown = command(site, "review", stdin="e\npets, sports\nn")
    assert shown.count("│") == 2 and "no more verdicts" in shown
    until(lambda: progress(site, "labels").updates == 3)
    assert [(p["model"], p["text"], p["labels"]) for p in listed(site)] == [
        ("spam", texts[0], ["spam"]),
        ("labels", texts[0], stored[0]["results"]["labels"]["labels"]),
        ("spam", texts[1], ["spam"]),
        ("labels", texts[3], ["pets", "sports"]),
        ("spam", texts[4], ["ham"]),
        ("labels", texts[4], []),
    ]

    def lead(verdict):
        return abs(verdict["results"]["spam"]["scores"]["spam"] - verdict["results"]["spam"]["scores"]["ham"])

    other = ["review", "--name", "sam", "--model", "spam", "--uncertain-first"]
    shown = [line for keys in ("ss", "sss") for line in command(site, *other, stdin=keys).splitlines()]
    order = list(dict.fromkeys(line.split()[1] for line in shown if line.startswith("post ")))
    assert order == [verdict["id"] for verdict in sorted(stored, key=lead)]
    assert "set copy_text = true" in command(site, "review", site.posts, code=2)
