"""`[[policy]]` entries: those from which a search for thresholds starts, and how they are written as TOML."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import tomli_w

from textsift.decision.thresholds import DEFAULT_THRESHOLDS, Threshold
from textsift.errors import UsageError
from textsift.models.kinds import KINDS
from textsift.models.manifest import Manifest

_START = 0.5  # the review threshold of a label that had none

Manifests = Mapping[str, Manifest]


def in_use(manifest: Manifest) -> dict[str, dict[str, float]]:
    """For each label, the scores from which a bundle gives it, reviews and blocks."""
    entries = [entry for entry in DEFAULT_THRESHOLDS if entry.model == manifest.kind]
    if manifest.policy is not None:
        entries = [Threshold(manifest.kind, **entry.model_dump()) for entry in manifest.policy]
    found = {}
    for label in manifest.labels:
        uses = {
            "label": [manifest.thresholds.get(label)],
            "review": [entry.review for entry in entries if entry.covers(label)],
            "block": [entry.block for entry in entries if entry.covers(label)],
        }
        given = {use: [score for score in scores if score is not None] for use, scores in uses.items()}
        found[label] = {use: min(scores) for use, scores in given.items() if scores}
    return found


def name_of(entry: Threshold) -> str:
    return f"{entry.model}/{entry.label}"


def starting_entries(
    in_force: Sequence[Threshold],
    manifests: Manifests,
    configured: bool,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> tuple[list[Threshold], set[Threshold]]:
    """The entries in force, with the labels that the user adds or takes out, and those of them that must not change.

    A model that would decide nothing gets an entry for `*`, unless the entries were `configured` that way. A label is
    named as LABEL or MODEL/LABEL.
    """
    included, excluded = _named(include, manifests, "--include"), _named(exclude, manifests, "--except")
    entries = [entry for entry in in_force if _applies(entry, manifests)]
    for model, label in included:
        if not any(entry.model == model and entry.covers(label) for entry in entries):
            entries.append(Threshold(model, label, review=_START))
    idle = [model for model in manifests if not any(e.model == model and _decides(e, manifests) for e in entries)]
    finders = [model for model in idle if KINDS[manifests[model].kind].finds_harm]
    if not configured or len(idle) == len(manifests):
        for model in finders if finders or len(idle) < len(manifests) else idle:
            entries.append(_for_all_labels(model, manifests[model], any(model == other for other, _ in excluded)))
    for model, label in excluded:
        entries = _without(entries, model, label)
    # These are there so that a person sees a cry for help, which no budget should change unasked.
    kept = {entry for entry in entries if entry.never_block and (entry.model, entry.label) not in included}
    for model, label in _named(keep, manifests, "--keep"):
        own = [replace(e, label=label, excepted=()) for e in entries if e.model == model and e.covers(label)]
        if not own:
            raise UsageError(f"--keep: {model}/{label} has no threshold to keep")
        entries, kept = _without(entries, model, label) + own, kept | set(own)
    entries = [entry for entry in entries if _applies(entry, manifests)]
    if not any(_decides(entry, manifests) for entry in entries):
        raise UsageError("--except leaves no label that could send a post to review")
    # A label that only feedback has taught has no scores here.
    return entries, kept | {entry for entry in entries if not any(map(entry.covers, manifests[entry.model].labels))}


def _applies(entry: Threshold, manifests: Manifests) -> bool:
    """Whether it covers a label that its model has, or that feedback may teach it."""
    return _decides(entry, manifests) or (entry.label == "*" and KINDS[manifests[entry.model].kind].adds_labels)


def _decides(entry: Threshold, manifests: Manifests) -> bool:
    manifest = manifests[entry.model]
    return KINDS[manifest.kind].open_labels or any(map(entry.covers, manifest.labels))


def _for_all_labels(model: str, manifest: Manifest, excepts_some: bool) -> Threshold:
    if not (KINDS[manifest.kind].multi_label or "ham" in manifest.labels or excepts_some):
        raise UsageError(
            f"the model {model} gives every post one of {', '.join(manifest.labels[:30])}; "
            "name the harmless labels with --except, or those to review with --include"
        )
    return Threshold(model, "*", review=_START)


def _named(names: Sequence[str], manifests: Manifests, option: str) -> list[tuple[str, str]]:
    """The models and labels that the names stand for."""
    known = [(model, label) for model, manifest in manifests.items() for label in manifest.labels]
    found = []
    for name in names:
        matches = [pair for pair in known if name.casefold() in (pair[1].casefold(), "/".join(pair).casefold())]
        if not matches:
            raise UsageError(f"{option} {name}: there is no such label among {', '.join(map('/'.join, known[:40]))}")
        found += matches
    return found


def _without(entries: Sequence[Threshold], model: str, label: str) -> list[Threshold]:
    left = []
    for entry in entries:
        if entry.model != model or not entry.covers(label):
            left.append(entry)
        elif entry.label == "*":
            left.append(replace(entry, excepted=(*entry.excepted, label)))
    return left


def as_toml(entries: Sequence[Threshold], off: Sequence[str] = ()) -> str:
    """As a configuration file takes them. The models that are `off` are to decide nothing.

    >>> print(as_toml([Threshold("labels", "*", review=0.62, excepted=("profanity",))]), end="")
    [[policy]]
    model = "labels"
    label = "*"
    except = [
        "profanity",
    ]
    review = 0.62
    """
    # Each gets a header, since tomli-w's `policy = [...]` would join the last table of a file that it is appended to.
    tables = [*map(_table, entries), *({"model": model, "off": True} for model in off)]
    text = "\n".join(f"[[policy]]\n{tomli_w.dumps(table)}" for table in tables)
    return "".join(c if c.isprintable() or c == "\n" else f"\\U{ord(c):08X}" for c in text)


def _table(entry: Threshold) -> dict[str, object]:
    values = {
        "model": entry.model,
        "label": entry.label,
        "except": entry.excepted or None,
        "when": entry.when,
        "review": entry.review,
        "block": entry.block,
        "never_block": entry.never_block or None,
    }
    return {key: value for key, value in values.items() if value is not None}
