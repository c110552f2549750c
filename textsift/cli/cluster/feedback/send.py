"""`feedback send`."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textsift.cli.cluster.feedback.shared import Outcome, Wait, connect
from textsift.cli.options import Bootstrap, Config, with_layout
from textsift.data.layout import Layout
from textsift.errors import TextsiftError, UsageError
from textsift.terminal import printable

if TYPE_CHECKING:
    from textsift.admin.history import Piece
    from textsift.admin.learning_state import LearningState
    from textsift.data.rows import Row


_SHOWN_REFUSALS = 10
_SHORT_OF_LEARNED = (Outcome.refused, Outcome.skipped, Outcome.held)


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
    wave: Annotated[str | None, Option(metavar="ID", help="A wave to decide, in place of a text.")] = None,
    action: Annotated[str | None, Option(metavar="allow|review|block", help="For that wave's later posts.")] = None,
    wait: Wait = 30,
    config: Config = None,
    bootstrap: Bootstrap = None,
    *,
    layout: Layout,
) -> None:
    """Send corrections, which are texts with their right labels, and say what the learner made of them."""
    from textsift.data.files import Row, read_rows
    from textsift.messages.feedback import names_in

    if wave or action:
        if not (wave and action) or file or text or label:
            raise UsageError("--wave and --action go together, and with no file, --text or --label")
        settings, admin = connect(config, bootstrap)
        before, decision = admin.state(), {"id": id, "wave": wave, "action": action, "moderator": moderator}
        (piece,) = admin.teach({"--wave": decision}, wait)
        _report(settings.kafka.feedback, {"--wave": piece}, before, admin.state())
        return
    if (text is not None) != bool(label or no_label) or (text is not None and file) or (label and no_label):
        raise UsageError("give a file, or else both --text and --label (or --no-label)")
    if text is None:
        rows = read_rows(file, layout, labelled=True)
    else:
        given = {"label": label[0]} if label and len(label) == 1 else {"labels": label or []}
        layout, rows = Layout(), [Row("--text", text, given | {"unknown": unknown, "id": id})]
    settings, admin = connect(config, bootstrap)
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
    taken = [piece for piece in pieces.values() if piece.outcome in (Outcome.learned, Outcome.held)]
    for piece in (piece for piece in taken if piece.feedback.wave):
        print(printable(f"wave {piece.feedback.wave}: {piece.feedback.action}, by the feedback {piece.id}"))
    for name in dict.fromkeys(piece.model for piece in taken if piece.model in after.statuses):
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
