"""`feedback status` and `feedback rollback`, which work on a model's state as a whole."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from textsift.cli.cluster.feedback.shared import Wait, connect
from textsift.cli.options import Bootstrap, Config
from textsift.errors import UsageError
from textsift.terminal import local_time, print_json, printable

if TYPE_CHECKING:
    from textsift.admin.learning_state import LearningStatus


Model = Annotated[str | None, Option(metavar="NAME", help="Which model.  [default: the only topic model]")]


def status(
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Show what each model has learned, what it holds back or skipped, and the states that are saved."""
    from textsift.messages.json_text import to_json

    _, admin = connect(config, bootstrap)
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
    lines += [f"  saved at {local_time(state.time)}: --to {state.updates}" for state in p.saved]
    return lines + [f"  skipped at {local_time(skip.time)} by the {skip.cause}: {skip}" for skip in p.skipped[-10:]]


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
    _, admin = connect(config, bootstrap)
    status = admin.status(model)
    if "." in version and version.partition(".")[0] != status.base:
        raise UsageError(f"--to {to}: that is no version of {status.model}, which is {status.version}; try --model")
    earlier = (state.updates for state in status.progress.saved if state.updates < status.progress.updates)
    status = admin.roll_back(status, max(earlier, default=0) if to is None else int(count), wait)
    print(f"{status.model} is now {status.version}; skipped {status.progress.skipped[-1]}")
