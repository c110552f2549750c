from collections import Counter, deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from textsift.cli.options import Bootstrap, Config
from textsift.errors import TextsiftError, UsageError
from textsift.terminal import print_json, print_table, printable

if TYPE_CHECKING:
    from textsift.admin.dead_letters import DeadLetters, Letter

app = typer.Typer(help="See the records that were rejected, and send them again.", no_args_is_help=True)

Reason = Annotated[str | None, Option(help="Only those with this reason.")]
Topic = Annotated[str | None, Option(help="Only those from this topic.")]


def _open(config: Path | None, bootstrap: str | None, reason: str | None, topic: str | None) -> "DeadLetters":
    from textsift.admin.dead_letters import DeadLetters
    from textsift.config.loading import load_settings
    from textsift.kafka import Cluster
    from textsift.messages.dead_letters import REASONS

    if reason is not None and reason not in REASONS:
        raise UsageError(f"--reason {reason}: the reasons are {', '.join(REASONS)}")
    return DeadLetters(Cluster(load_settings(config, {"kafka.bootstrap": bootstrap}).kafka), reason, topic)


def _shown(content: bytes | None) -> str | None:
    return None if content is None else content.decode(errors="backslashreplace")


@app.command("list")
def list_(
    reason: Reason = None,
    topic: Topic = None,
    limit: Annotated[int, Option(min=0, help="How many the table shows.")] = 20,
    as_json: Annotated[bool, Option("--json", help="Print all of them, as JSON Lines.")] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Show the dead letters, and count them by reason."""
    from textsift.messages.json_text import to_json

    counts: Counter[str] = Counter()
    last: deque[Letter] = deque(maxlen=limit)
    for letter in _open(config, bootstrap, reason, topic):
        counts[letter.note("reason")] += 1
        last.append(letter)
        if as_json:
            notes = {name: letter.note(name) for name in ("source", "reason", "detail")}
            content = {"key": _shown(letter.record.key), "value": _shown(letter.record.value)}
            print_json(to_json(notes | {"shortened": bool(letter.note("shortened"))} | content))
    if not as_json:
        rows = [
            (x.note("source"), x.note("reason"), x.note("detail"), _shown((x.record.value or b"")[:80])) for x in last
        ]
        print_table(["source", "reason", "detail", "value"], rows)
        print_table(["reason", "dead letters"], [*counts.most_common(), ("all", counts.total())])


@app.command()
def replay(
    reason: Reason = None,
    topic: Topic = None,
    again: Annotated[bool, Option("--again", help="Also those that an earlier replay sent.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count them.")] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Send the originals back to the topics that they came from."""
    sent, unsent = _open(config, bootstrap, reason, topic).replay(again, dry_run)
    places = ", ".join(f"{count} to {name}" for name, count in sent.items()) or "nothing"
    print(printable(f"{'would send' if dry_run else 'sent'} {places}"))
    if unsent:
        raise TextsiftError(f"{unsent} could not be sent: their originals are gone, or their topic refuses them")
