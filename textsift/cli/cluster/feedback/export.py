"""`feedback export`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from textsift.cli.cluster.feedback.shared import Outcome, connect
from textsift.cli.options import Bootstrap, Config, EncoderFolder
from textsift.errors import UsageError

if TYPE_CHECKING:
    from textsift.admin.feedback import FeedbackAdmin
    from textsift.admin.learning_state import LearningStatus


def export(
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder for the bundle.")] = None,
    rows: Annotated[Path | None, Option(metavar="FILE", help="A new file for the feedback, as JSON Lines.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME[=DIR]", help="Which model, and its base if not the configured one.")
    ] = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    encoder: EncoderFolder = None,
) -> None:
    """Write a model with all that it has learned as a bundle, or what it learned from as a training file."""
    from textsift.models.manifest import require_unused

    if not out and not rows:
        raise UsageError("give --out DIR for a bundle, or --rows FILE for a training file")
    if out:
        require_unused(out)
    if rows and rows.suffix.lower() not in ("", ".jsonl", ".ndjson", ".json"):
        raise UsageError(f"--rows {rows}: the rows are written as JSON Lines, so end the name in .jsonl")
    if rows and rows.is_file() and rows.stat().st_size:  # it may hold feedback that Kafka no longer has
        raise UsageError(f"--rows {rows}: the file exists, and is never overwritten; give a new name, or delete it")
    name, _, folder = (model or "").partition("=")
    settings, admin = connect(config, bootstrap, {f"models.{name}": folder or None, "worker.encoder": encoder})
    status = admin.status(name or None)
    name = status.model
    if out and name not in settings.models:
        raise UsageError(f"the base bundle of {name} is not known: give the workers' --config, or --model {name}=DIR")
    if rows:
        _export_rows(admin, status, rows)
    if out:
        from textsift.admin.export import export_bundle

        print(f"wrote {export_bundle(settings, admin, status, out)} to {out}")


def _export_rows(admin: "FeedbackAdmin", status: "LearningStatus", path: Path) -> None:
    from textsift.admin.history import training_rows
    from textsift.messages.json_text import to_json

    pieces = [piece for piece in admin.history() if piece.model == status.model]
    rows = training_rows(pieces, status)
    path.write_bytes(b"".join(to_json(row) + b"\n" for row in rows))
    counts = Counter("expired" if p.outcome == Outcome.learned and not p.feedback.text else p.outcome for p in pieces)
    counts["replaced by a later piece"] = counts.pop(Outcome.learned, 0) - len(rows)
    left_out = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
    print(f"wrote {len(rows)} rows for {status.model} to {path}" + f"; left out {left_out}" * bool(left_out))
