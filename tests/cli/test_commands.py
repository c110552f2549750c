import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.brokers import free_port
from harness.processes import textsift
from harness.toys import write_examples
from textsift.admin.demo_posts import POSTS


def test_a_models_options_are_listed_with_no_file_to_train_on():
    listed = textsift("train", "--help-options", "spam")
    assert listed.returncode == 0, listed.stderr
    assert "reading  [default: chunks; paper: lines]\n    `chunks` reads all" in listed.stdout
    assert "\ndoubt\n" in listed.stdout and "specialists" not in listed.stdout
    wrong = textsift("train", "--help-options", "ham")
    assert wrong.returncode == 2 and "spam, labels, topic" in wrong.stderr


def test_train_evaluate_classify(tmp_path, encoder_folder):
    rows, test = (
        write_examples(tmp_path / "rows.jsonl", "topic"),
        write_examples(tmp_path / "test.jsonl", "topic", 50, 1),
    )
    trained = textsift("train", "topic", rows, "--out", tmp_path / "b", "--encoder", encoder_folder, "--set", "rank=4")
    assert trained.returncode == 0, trained.stderr
    assert "macro f1" in trained.stdout and "Training" in trained.stderr

    scores = json.loads(textsift("evaluate", tmp_path / "b", test, "--json").stdout)
    assert scores["rows"] == 50 and scores["macro_f1"] > 0.9

    posts = '{"id": "a", "text": "pasta recipe oven"}\n\n{"text": "足球比赛 coach"}\n'
    printed = textsift("classify", "--model", f"mine={tmp_path / 'b'}", "--explain", stdin=posts).stdout
    verdicts = [json.loads(line) for line in printed.splitlines()]
    assert [(v["id"], v["results"]["mine"]["labels"]) for v in verdicts] == [("a", ["food"]), (2, ["sports"])]
    assert list(verdicts[0]["results"]) == ["mine"] and verdicts[0]["results"]["mine"]["model"] == scores["model"]
    assert verdicts[0]["results"]["mine"]["reasons"]["food"]


def test_the_demo_needs_no_java_and_answers_what_is_typed():
    done = textsift(
        "demo",
        stdin="[bold]the striker[/bold] scored in the cup final\x1b[2J\n",
        fresh=True,
        env=os.environ | {"PATH": "", "TEXTSIFT_WORKER__RUNTIME": "int8"},
    )
    assert done.returncode == 0, done.stderr
    assert all(post[:8] in done.stdout for post in POSTS)
    assert (
        "pets 0." in done.stdout.split("A moderator sends")[1] and "pets 0." not in done.stdout.split("A moderator")[0]
    )
    slipped, caught = done.stdout.split("A new scam")[1].split("The topic model")[0].split("One correction")
    assert (slipped.count(" allow "), caught.count(" review "), caught.count(" allow ")) == (3, 2, 1)
    assert re.search(r"console, at http://127.0.0.1:\d+\nSign in as demo, with the password \S{12}\n", done.stdout)
    assert " its wave " in done.stdout.split("A raid")[1].split("A new scam")[0]
    typed = done.stdout.split("Type a post")[1]
    assert "[bold]the striker[/bold]" in typed and "sports" in typed and "\x1b" not in typed


@pytest.mark.parametrize(
    ("arguments", "config", "code", "cause"),
    [
        ("run", "", 2, "no broker is set"),
        ("run --bootstrap localhost", "", 2, "'localhost' is not HOST:PORT"),
        ("run --bootstrap {closed}", "[kafka]\ngruop = 'x'", 2, "kafka.gruop: unknown key"),
        ("run --bootstrap {closed}", "[kafka", 2, "cannot read"),
        ("run --bootstrap {closed} --model spam=nowhere", "", 2, "nowhere is not a bundle"),
        ("run --bootstrap {closed} --model spam", "", 2, "NAME=DIR"),
        ("run --bootstrap {closed}", "[[policy]]\nmodel = 'spam'\nlabel = 'spma'\nblock = 0.5", 2, "no label 'spma'"),
        (
            "run --bootstrap {closed} --http-port 0",
            "kafka.options.bootstrap_timeout_ms = 300",
            1,
            "{closed} is unreachable",
        ),
        ("classify nowhere.csv", "", 2, "cannot read nowhere.csv"),
        ("classify --device tpu", "", 2, "'tpu' is not known"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, arguments, config, code, cause):
    closed = f"127.0.0.1:{free_port()}"
    (tmp_path / "c.toml").write_text(config)
    done = textsift(*arguments.format(closed=closed).split(), "--config", "c.toml", stdin="hi\n", cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert cause.format(closed=closed) in line
    assert (done.returncode, done.stdout) == (code, "")


def test_help_imports_nothing_heavy():
    check = "import sys, textsift.cli.main; sys.exit(bool({'torch', 'numpy', 'pydantic', 'kafka'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_an_export_never_overwrites_a_file(tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text("last year's feedback")
    done = textsift("feedback", "export", "--rows", rows, "--bootstrap", f"127.0.0.1:{free_port()}")
    assert (done.returncode, rows.read_text()) == (2, "last year's feedback") and "the file exists" in done.stderr


def test_classify_says_that_it_leaves_out_the_workers_feedback(tmp_path):
    bundle = Path(__file__).parents[1] / "fixtures/bundles-1/paper-labels"  # quick to load
    (tmp_path / "c.toml").write_text(f'kafka.bootstrap = "127.0.0.1:{free_port()}"\nmodels.labels = "{bundle}"\n')
    done = textsift("classify", "--config", tmp_path / "c.toml", stdin="hello")
    assert json.loads(done.stdout)["id"] == 1 and "leave out what the workers have learned" in done.stderr


@pytest.mark.parametrize("arguments", [[], ["--text", " "], ["--post", "p7", "--author", "u42"]])
def test_forget_takes_exactly_one_subject(arguments):
    done = textsift("forget", *arguments)
    assert done.returncode == 2 and "give one of --post" in done.stderr
