import sys
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from textsift.cli.options import Bootstrap, Config, EncoderFolder, with_layout
from textsift.data.layout import Layout
from textsift.errors import TextsiftError, UsageError
from textsift.terminal import print_json, print_table, printable

if TYPE_CHECKING:
    from textsift.admin.feedback import FeedbackAdmin
    from textsift.admin.history import Piece
    from textsift.admin.learning_state import LearningState, LearningStatus
    from textsift.config.settings import Settings
    from textsift.data.rows import Row

app = typer.Typer(help="Correct the models while they serve, and look after what they learn.", no_args_is_help=True)

Model = Annotated[str | None, Option(metavar="NAME", help="Which model.  [default: the only topic model]")]
Wait = Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for the learner.")]

_SHOWN_CHARACTERS = 80
_SHOWN_REFUSALS = 10


class Outcome(StrEnum):
    learned = "learned"
    held = "held"
    waiting = "waiting"
    repeated = "repeated"
    refused = "refused"
    undone = "undone"
    skipped = "skipped"
    forgotten = "forgotten"


_SHORT_OF_LEARNED = (Outcome.refused, Outcome.skipped, Outcome.held)


def _connect(
    config: Path | None, bootstrap: str | None, flags: dict[str, str | None] | None = None
) -> tuple["Settings", "FeedbackAdmin"]:
    from textsift.admin.feedback import FeedbackAdmin
    from textsift.config.loading import load_settings
    from textsift.kafka import Cluster

    settings = load_settings(config, {"kafka.bootstrap": bootstrap} | (flags or {}))
    return settings, FeedbackAdmin(Cluster(settings.kafka))


@app.command()
@with_layout
def send(
    file: Annotated[Path | None, Argument(help="Labelled rows, as for train.  [default: standard input]")] = None,
    text: Annotated[str | None, Option(help="One text, in place of a file.")] = None,
    label: Annotated[list[str] | None, Option(help="Its label. For a label model, give each that applies.")] = None,
    no_label: Annotated[bool, Option("--no-label", help="For a label model: none applies to the text.")] = False,
    unknown: Annotated[
        list[str] | None, Option(metavar="LABEL", help="One that you did not judge. Repeatable.")
    ] = None,
    id: Annotated[str | None, Option(help="Its id, so that sending it again does no harm.")] = None,
    post: Annotated[str | None, Option(metavar="ID", help="The post's id, for `textsift forget`.")] = None,
    author: Annotated[str | None, Option(metavar="ID", help="Its author's id, likewise.")] = None,
    moderator: Annotated[str | None, Option(metavar="NAME", help="Who judged, for the rows that name nobody.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="For the rows that name none.  [default: the only topic model]")
    ] = None,
    wait: Wait = 30,
    config: Config = None,
    bootstrap: Bootstrap = None,
    *,
    layout: Layout,
) -> None:
    """Send corrections, which are texts with their right labels, and say what the learner made of them."""
    from textsift.data.files import Row, read_rows
    from textsift.messages.feedback import names_in

    if (text is not None) != bool(label or no_label) or (text is not None and file) or (label and no_label):
        raise UsageError("give a file, or else both --text and --label (or --no-label)")
    if text is None:
        rows = read_rows(file, layout, labelled=True)
    else:
        given = {"label": label[0]} if label and len(label) == 1 else {"labels": label or []}
        layout, rows = Layout(), [Row("--text", text, given | {"unknown": unknown, "id": id})]
    settings, admin = _connect(config, bootstrap)
    before = admin.state()
    feedback = _feedback_of(rows, layout, model or before.implied or "topic", before)
    flags = names_in({"post": post, "author": author, "moderator": moderator})
    feedback = {place: flags | message for place, message in feedback.items()}
    pieces = admin.teach(feedback, wait)
    _report(settings.kafka.feedback, dict(zip(feedback, pieces, strict=False)), before, admin.state())


def _feedback_of(rows: Sequence["Row"], layout: Layout, default: str, state: "LearningState") -> dict[str, Any]:
    """Each row as a message, by its place. A model's kind says how its labels are read."""
    from textsift.data.labelling import examples_of
    from textsift.messages.feedback import names_in
    from textsift.models.kinds import KINDS

    by_model: dict[str, list[Row]] = {}
    for row in rows:
        by_model.setdefault(str(row.fields.get("model") or default).strip(), []).append(row)
    feedback = {}
    for name, own in by_model.items():
        status = state.statuses.get(name)
        kind, known = (status.kind, status.progress.labels) if status else (KINDS.get(name), [])
        many = kind.multi_label if kind else any("labels" in row.fields for row in own)
        for row, example in examples_of(own, layout, many, known):
            columns = {column.rpartition(".")[2].casefold() for column in layout.label_columns}
            unknown = example.unknown | {label for label in known if columns and label.casefold() not in columns}
            judged = {"labels": example.labels, "unknown": sorted(unknown)} if many else {"label": example.labels[0]}
            feedback[row.place] = {"id": row.id, "model": name, "text": row.text, **judged} | names_in(row.fields)
    return feedback


def _report(topic: str, pieces: Mapping[str, "Piece"], before: "LearningState", after: "LearningState") -> None:
    counts = Counter(piece.outcome for piece in pieces.values())
    shown = [outcome for outcome in Outcome if counts[outcome] or outcome in ("learned", "repeated", "refused")]
    print(f"sent {len(pieces)} to {topic}: {', '.join(f'{counts[outcome]} {outcome}' for outcome in shown)}")
    for name in dict.fromkeys(
        piece.model for piece in pieces.values() if piece.outcome in (Outcome.learned, Outcome.held)
    ):
        status = after.statuses[name]
        known = status.progress.base_labels + (before.statuses[name].progress.labels if name in before.statuses else [])
        new = ", ".join(label for label in status.progress.labels if label not in known)
        print(printable(f"{name} is now {status.version}" + f"; new labels: {new}" * bool(new)))
    if counts[Outcome.waiting]:
        print("no learner has reached the rest yet; it stays queued, and `feedback list` will show what becomes of it")
    lost = [(place, piece) for place, piece in pieces.items() if piece.outcome in _SHORT_OF_LEARNED]
    for place, piece in lost[:_SHOWN_REFUSALS]:
        print(printable(f"{place}: {_why(piece, after)}"), file=sys.stderr)
    if lost:
        raise TextsiftError(f"{len(lost)} of {len(pieces)} not learned in full; `textsift feedback list` shows each")


def _why(piece: "Piece", state: "LearningState") -> str:
    from textsift.messages.dead_letters import REASONS

    if piece.outcome == Outcome.held:
        return "it holds for the same post, but the guard keeps it from like posts"
    if piece.outcome == Outcome.skipped:
        return f"skipped by the {piece.cause}"
    if not (status := state.learning.get(piece.model)):
        off = " (learning.corrections is off)" * (piece.cause == "model_cannot_learn")
        return (
            f"{piece.cause}: {piece.model} is no model that learns{off}; those that do are {', '.join(state.learning)}"
        )
    if piece.cause == "invalid_label":
        return f"{piece.cause}: {piece.model} takes one of the labels {', '.join(status.progress.labels)}"
    return f"{piece.cause}: {REASONS.get(piece.cause, '')}"


@app.command("list")
def list_pieces(
    model: Annotated[str | None, Option(metavar="NAME", help="Only this model's.")] = None,
    outcome: Annotated[Outcome | None, Option(help="Only those with this outcome.")] = None,
    moderator: Annotated[str | None, Option(metavar="NAME", help="Only this person's.")] = None,
    last: Annotated[int | None, Option(metavar="N", min=1, help="Only the last so many.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object a line, with the whole text.")] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Show each piece of feedback, and what became of it."""
    from textsift.messages.feedback import NAMES
    from textsift.messages.json_text import to_json

    _, admin = _connect(config, bootstrap)
    chosen = (p for p in admin.history() if model in (None, p.model) and outcome in (None, p.outcome))
    chosen = (p for p in chosen if moderator in (None, p.feedback.moderator))
    pieces = deque(chosen, last) if last else chosen
    if as_json:
        for piece in pieces:
            print_json(to_json(piece.described()))
    elif rows := list(map(_cells, pieces)):
        headings = [name for name in rows[0] if name not in NAMES or any(row[name] for row in rows)]
        print_table(headings, [[row[name] or "-" for name in headings] for row in rows])
    else:
        print("there is no such feedback" if model or outcome or moderator else "there is no feedback")


def _cells(piece: "Piece") -> dict[str, str | None]:
    about = piece.described()
    text = about["text"][:_SHOWN_CHARACTERS] + "…" * (len(about["text"]) > _SHOWN_CHARACTERS)
    outcome = f"{piece.outcome} ({piece.cause})" if piece.cause else piece.outcome
    head = {"id": piece.id, "time": _when(about["time"]), "model": piece.model, "outcome": outcome}
    names = {name: about[name] for name in ("post", "author", "moderator")}
    return head | {"labels": ", ".join(piece.labels)} | names | {"text": text}


@app.command()
def undo(
    ids: Annotated[
        list[str] | None, Argument(metavar="ID...", help="As `feedback list` or a verdict's `correction` has it.")
    ] = None,
    moderator: Annotated[str | None, Option(metavar="NAME", help="All of this person's, in place of ids.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Where several models have feedback with that id.")
    ] = None,
    wait: Wait = 60,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Take back a piece of feedback, or all of one moderator's, and keep the rest."""
    if bool(ids) == (moderator is not None):
        raise UsageError("give the ids of the feedback, or else --moderator NAME")
    _, admin = _connect(config, bootstrap)
    pieces = admin.find(ids or [], model) if moderator is None else admin.find_by(moderator, model)
    for status in admin.undo(pieces, wait):
        own = dict.fromkeys(piece.id for piece in pieces if piece.model == status.model)
        undone = ", ".join(own) if ids else f"{len(own)} of {moderator}'s"
        print(printable(f"undid {undone}; {status.model} is now {status.version}"))


@app.command()
def status(
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Show what each model has learned, what it holds back or skipped, and the states that are saved."""
    from textsift.messages.json_text import to_json

    _, admin = _connect(config, bootstrap)
    state = admin.state()
    statuses, ends = state.statuses, state.cursor.positions(admin.ends())
    lags = {
        name: sum(max(end - s.progress.offsets.get(p, 0), 0) for p, end in ends.items()) for name, s in statuses.items()
    }
    if as_json:
        hidden = {"commands", "outcomes", "learning", "held"}
        report = {
            name: {"version": s.version, "lag": lags[name], "held": len(s.progress.held)}
            | s.progress.model_dump(exclude=hidden)
            for name, s in statuses.items()
        }
        print_json(to_json(report))
        return
    if not statuses:
        print("no worker has been the learner yet")
    for name, status in statuses.items():
        print("\n".join(map(printable, _status_lines(status, lags[name]))))


def _status_lines(status: "LearningStatus", lag: int) -> list[str]:
    p, corrections = status.progress, status.kind.takes_corrections
    units = f"{p.units} corrections" if corrections else f"{p.units} units"
    lines = [f"{status.model} {status.version}: {p.updates} updates, {units}, {lag} offsets waiting"]
    lines.append(f"  labels: {', '.join(p.labels)}")
    if p.guard_score is not None:
        lines.append(f"  guard score: {p.guard_score:.3f}; the base bundle's is {p.guard_base:.3f}")
    elif corrections:
        lines.append("  unguarded: its bundle has no anchors, so corrections also reach less far; train it again")
    else:
        lines.append("  unguarded: its bundle has no held-out examples")
    if p.held:
        whose = ", ".join(f"{count} from {name or 'no named moderator'}" for name, count in p.held_by.items())
        lines.append(f"  held back from like posts by the guard: {whose}; see `feedback list --outcome held`")
    if p.accuracy is not None:
        lines.append(f"  accuracy on recent feedback, before learning it: {p.accuracy:.3f}")
    if p.missed:
        lines.append(f"  {p.missed} offsets were deleted by retention before they were learned")
    lines += [f"  saved at {_when(state.time)}: --to {state.updates}" for state in p.saved]
    return lines + [f"  skipped at {_when(skip.time)} by the {skip.cause}: {skip}" for skip in p.skipped[-10:]]


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


@app.command()
def rollback(
    to: Annotated[
        str | None,
        Option(metavar="UPDATES|base", help="The state with so many updates.  [default: the last that was saved]"),
    ] = None,
    model: Model = None,
    wait: Wait = 60,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Return every worker to an earlier state, and skip all feedback from then until now."""
    version, _, count = ("0" if to == "base" else to or "").rpartition("+")  # a verdict's whole version will do
    if to is not None and not count.isdecimal():
        raise UsageError(f"--to {to}: give a number of updates, or base")
    _, admin = _connect(config, bootstrap)
    status = admin.status(model)
    if "." in version and version.partition(".")[0] != status.base:
        raise UsageError(f"--to {to}: that is no version of {status.model}, which is {status.version}; try --model")
    earlier = (state.updates for state in status.progress.saved if state.updates < status.progress.updates)
    status = admin.roll_back(status, max(earlier, default=0) if to is None else int(count), wait)
    print(f"{status.model} is now {status.version}; skipped {status.progress.skipped[-1]}")


@app.command()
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
    settings, admin = _connect(config, bootstrap, {f"models.{name}": folder or None, "worker.encoder": encoder})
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
