"""`feedback list` and `feedback undo`, which work on single pieces of feedback."""

from collections import deque
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from textsift.cli.cluster.feedback.shared import Outcome, Wait, connect
from textsift.cli.options import Bootstrap, Config
from textsift.errors import UsageError
from textsift.terminal import local_time, print_json, print_table, printable

if TYPE_CHECKING:
    from textsift.admin.history import Piece


_SHOWN_CHARACTERS = 80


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

    _, admin = connect(config, bootstrap)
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
    whole = about["text"] or about.get("wave", "")
    text = whole[:_SHOWN_CHARACTERS] + "…" * (len(whole) > _SHOWN_CHARACTERS)
    outcome = f"{piece.outcome} ({piece.cause})" if piece.cause else piece.outcome
    head = {"id": piece.id, "time": local_time(about["time"]), "model": piece.model, "outcome": outcome}
    names = {name: about[name] for name in ("post", "author", "moderator")}
    return head | {"labels": ", ".join(piece.labels)} | names | {"text": text}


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
    _, admin = connect(config, bootstrap)
    pieces = admin.find(ids or [], model) if moderator is None else admin.find_by(moderator, model)
    for status in admin.undo(pieces, wait):
        own = dict.fromkeys(piece.id for piece in pieces if piece.model == status.model)
        undone = ", ".join(own) if ids else f"{len(own)} of {moderator}'s"
        print(printable(f"undid {undone}; {status.model} is now {status.version}"))
    for piece in (piece for piece in pieces if piece.feedback.wave):
        print(printable(f"undid {piece.id}, on wave {piece.feedback.wave}"))
