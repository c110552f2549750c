"""Nothing that a stranger wrote can steer a terminal."""

import json
import subprocess
import sys

from harness.processes import textsift
from textsift import terminal

STEERING = "\x1b\x7f\x9b\u061c\u200f\u2028\u202e\u2066"
HOSTILE = f"好{STEERING}2J"


def test_json_escapes_it_and_keeps_its_value(bundles):
    posts = json.dumps({"id": HOSTILE, "text": "goal"}) + "\n" + json.dumps({HOSTILE: "no text"})
    done = textsift("classify", "--model", f"spam={bundles['spam']}", stdin=posts)
    assert set(done.stdout + done.stderr).isdisjoint(STEERING)
    assert json.loads(done.stdout)["id"] == HOSTILE and "好" in done.stdout and "\\u202e" in done.stderr


def test_every_log_line_escapes_it():
    program = f"import logging, textsift.terminal as t; t.start_logging(); logging.error({HOSTILE!a} + '\\nforged')"
    (line,) = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()
    assert set(line).isdisjoint(STEERING) and line.endswith("2J forged")


def test_a_tables_headings_are_text_too(capsys):
    terminal.print_table([f"[/b]{HOSTILE}"], [[HOSTILE]])
    shown = capsys.readouterr().out
    assert set(shown).isdisjoint(STEERING) and "[/b]" in shown
