"""The `textsift` command. Each subcommand imports what is heavy only when it runs, so that --help is instant."""

import logging
import os
import sys
import threading

import typer

from textsift.cli import classify, dead_letters, demo, evaluate, feedback, run, train
from textsift.cli.terminal import printable, start_logging
from textsift.errors import TextsiftError

app = typer.Typer(
    help="Classify social-media text on Kafka: spam, moderation labels and topics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo.demo, run.run, classify.classify, train.train, evaluate.evaluate):
    app.command()(command)
app.add_typer(dead_letters.app, name="dead-letters")
app.add_typer(feedback.app, name="feedback")


def main() -> None:
    start_logging()
    code = 0
    try:
        app()
    except SystemExit as stop:
        code = int(stop.code or 0)
    except (TextsiftError, OSError) as error:
        print(f"textsift: {printable(str(error))}", file=sys.stderr)
        code = getattr(error, "exit_code", 1)
    if threading.active_count() > 1:
        # A thread may be inside torch, which aborts the process if Python shuts down under it.
        logging.shutdown()
        sys.stdout.flush()
        os._exit(code)
    sys.exit(code)
