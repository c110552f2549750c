"""The `textsift` command. Each subcommand imports what is heavy only when it runs, so that --help is instant."""

import typer

from textsift.cli.cluster import check, console, dead_letters, demo, feedback, forget, review, run
from textsift.cli.local import classify, compare, evaluate, inspect, policy, train
from textsift.terminal import conclude

app = typer.Typer(
    help="Classify social-media text on Kafka: spam, moderation labels and topics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    run.run,
    run.serve,
    classify.classify,
    train.train,
    evaluate.evaluate,
    inspect.inspect,
    check.check,
):
    app.command()(command)
for command in (policy.policy, compare.compare, review.review, forget.forget):
    app.command()(command)
app.add_typer(console.app, name="console")
app.add_typer(dead_letters.app, name="dead-letters")
app.add_typer(feedback.app, name="feedback")


def main() -> None:
    conclude(app)
