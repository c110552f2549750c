"""Tells the user, on standard error, what a proposed policy would do."""

import sys
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from textsift.decision.policy import ACTIONS, BLOCK, REVIEW
from textsift.decision.thresholds import Threshold
from textsift.evaluation.deployment import Deployment
from textsift.evaluation.entries import name_of
from textsift.evaluation.evidence import Evidence, Expectation
from textsift.evaluation.intervals import share_of
from textsift.evaluation.proposal import Proposal
from textsift.evaluation.sample import Scored
from textsift.models.kinds import KINDS
from textsift.terminal import percent, print_table, printable


def show_findings(
    deployment: Deployment,
    in_force: Sequence[Threshold],
    proposal: Proposal,
    traffic: Scored,
    evidence: Evidence | None,
) -> None:
    before, after = (np.bincount(traffic.actions(e), minlength=3).tolist() for e in (in_force, proposal.entries))
    posts = len(traffic)
    _say(f"Of the {posts:,} posts, with 95% intervals for other posts like them:")
    shares = [(ACTIONS[a], percent(before[a] / posts), share_of(after[a], posts).in_percent()) for a in (REVIEW, BLOCK)]
    print_table(["action", "policy in force", "new policy"], shares, stderr=True)
    if anyway := int((traffic.actions([]) == REVIEW).sum()):
        _say(f"Rules and truncation call for the review of {anyway:,} of them, whatever the thresholds.")
    headings = ["entry", "action", "was", "from", "posts"] + ["precision", "recall", "rows"] * bool(evidence)
    print_table(headings, _entry_rows(in_force, proposal.entries, traffic, evidence), stderr=True)
    if evidence:
        _say(_about_weights(evidence))
    for warning in [*proposal.warnings, *_about_deployment(deployment, proposal.entries)]:
        _say(f"Warning: {warning}")


def _say(sentence: str) -> None:
    line = printable(sentence)
    print(textwrap.fill(line, 100, break_on_hyphens=False) if sys.stderr.isatty() else line, file=sys.stderr)


def _entry_rows(
    in_force: Sequence[Threshold], entries: Sequence[Threshold], traffic: Scored, evidence: Evidence | None
) -> Iterator[list[str]]:
    """`posts` is the share that reaches a threshold, so a `review` row counts those that reach `block` too."""
    old = {name_of(entry): entry for entry in in_force}
    for entry in entries:
        scores = traffic.scores(entry)
        for action in ("review", "block"):
            was, threshold = getattr(old.get(name_of(entry)), action, None), getattr(entry, action)
            row = [name_of(entry), action, "-" if was is None else str(was)]
            if threshold is not None:
                row += [str(threshold), percent((scores >= threshold).mean())]
                yield row + (_cells(evidence.expect(entry, threshold)) if evidence and evidence.judges(entry) else [])
            elif was is not None:
                yield [*row, "never"]
    if evidence and sum(map(evidence.judges, entries)) > 1:
        yield ["all that are labelled", "either", "", "", "", *_cells(evidence.expect_of_all(entries))]


def _cells(expected: Expectation) -> list[str]:
    return [str(expected.precision or "-"), str(expected.recall), f"{expected.wanted:,}"]


def _about_weights(evidence: Evidence) -> str:
    rows = f"{percent(evidence.harmful.mean())} of the {len(evidence.harmful):,} labelled rows are harmful"
    if (share := evidence.harm_share) is None:
        return f"{rows}, and precision assumes that the traffic is like them. If it is not, give --harm-share."
    if share.low == share.high:
        return f"{rows}. Precision is for traffic in which {percent(share.value)} of the posts are."
    return (
        f"{rows}. By its scores, {share.in_percent()} of the traffic is, and precision is weighted to that. "
        "If you know the share, --harm-share narrows the intervals."
    )


def _about_deployment(deployment: Deployment, entries: Sequence[Threshold]) -> Iterator[str]:
    settings = deployment.settings
    for model, manifest in deployment.manifests.items():
        own = [entry for entry in entries if entry.model == model]
        idle = [label for label in manifest.labels if label != "ham" and not any(e.covers(label) for e in own)]
        if KINDS[manifest.kind].finds_harm and not any(any(map(e.covers, manifest.labels)) for e in own):
            yield f"The model {model} decides nothing. --include {model}/{idle[0]} gives a label a threshold."
    if left_out := [model for model in settings.models if model not in deployment.sources]:
        yield (
            f"If the worker also runs {' or '.join(left_out)}, that keeps its own policy, and its reviews come on top "
            "of these. Give --config, to fit all of its models together."
        )
    for route in settings.routes:
        if route.models and {e.model for e in entries} - set(route.models):
            yield (
                f"Every model read every post here, but the route for {route.input} skips some, so its shares will "
                "differ."
            )
