from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from textsift.cli.options import Device, EncoderFolder, Markup, MarkupKind, with_layout
from textsift.data.layout import Layout
from textsift.terminal import percent, print_json, print_table, printable


@with_layout
def compare(
    a: Annotated[str, Argument(help="A bundle's folder, starter:NAME or a configuration file: what you have.")],
    b: Annotated[str, Argument(help="Another: what you might change to.")],
    file: Annotated[Path, Argument(help="Posts. If they have labels, both sides are scored on them.")],
    show: Annotated[int, Option(min=0, metavar="N", help="How many of the posts that differ most to list.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, not tables.")] = False,
    markup: Markup = MarkupKind.none,
    device: Device = None,
    encoder: EncoderFolder = None,
    *,
    layout: Layout,
) -> None:
    """Compare two bundles, or two configurations, on one file."""
    from textsift.evaluation import comparison
    from textsift.evaluation.deployment import Deployment
    from textsift.evaluation.sample import read_sample
    from textsift.messages.json_text import to_json

    deployments = [Deployment.named(a), Deployment.named(b)]
    sample = read_sample(file, layout, [m for side in deployments for m in side.manifests.values()], markup)
    first, second = comparison.sides(deployments, sample, device, encoder)
    found = {"a": a, "b": b} | comparison.compare(first, second, show)
    if as_json:
        print_json(to_json(found))
    else:
        _show(found)


def _show(found: Mapping[str, Any]) -> None:
    rows, actions = found["rows"], found["actions"]
    print(printable(f"A is {found['a']}, and B is {found['b']}."))
    for side in "ab":
        if alone := found[f"only_in_{side}"]:
            print(f"Only {side.upper()} has {', '.join(alone)}.")
    for name, model in found["models"].items():
        if model["a"] == model["b"] and not model["changed"]:
            print(f"\n{name}: both have {model['a']}.")
            continue
        print(f"\n{name}: {model['a']} and {model['b']} give other labels to {model['changed']:,} of {rows:,} posts.")
        if model["measures"]:
            _show_measures({name: m for name, m in model["measures"].items() if name != "spam_f1"})
            if model["too_few"]:
                print("Too few posts get other labels to show which side has the better accuracy or F1.")
        else:
            given = [(label, n["a"], n["b"]) for label, n in model["given"].items() if n["a"] or n["b"]]
            print_table(["label", "posts in A", "posts in B"], given)
    print(f"\nThe action changes for {actions['changed']:,} of {rows:,} posts ({percent(actions['changed'] / rows)}).")
    moves = actions["from_a_to_b"]
    print_table(["in A", *(f"{new} in B" for new in moves)], [(old, *counts.values()) for old, counts in moves.items()])
    _show_measures(actions["measures"])
    if found["differences"]:
        print("The posts on which they differ most:")
        headings = ["id", "A", "B", "difference", *["expected"] * found["labelled"], "text"]
        print_table(headings, map(_difference, found["differences"]))


def _show_measures(measures: Mapping[str, Mapping[str, Any]]) -> None:
    rows = []
    for name, m in measures.items():
        form = ".2%" if name in ("review_share", "block_share") else ".3f"
        change = f"{m['b'] - m['a']:+{form}} ({m['low']:+{form}} to {m['high']:+{form}})"
        title = f"F1 of {name[3:]}" if name.startswith("f1/") else name.replace("_", " ")
        rows.append((title, format(m["a"], form), format(m["b"], form), change, (m["better"] or "").upper()))
    print_table(["measure", "A", "B", "B - A (95% interval)", "better"], rows)


def _difference(post: Mapping[str, Any]) -> list[object]:
    """A rule that one side alone matched says most. Next comes a gap in a score, and then a threshold."""
    ours, theirs = post["a"]["because"], post["b"]["because"]
    causes = [("A", c) for c in ours if c not in theirs] + [("B", c) for c in theirs if c not in ours]
    reasons = [f"rule {cause['rule']} in {side}" for side, cause in causes if "rule" in cause]
    if gap := post.get("gap"):
        reasons.append(f"{gap['label']} {gap['a']:.2f} to {gap['b']:.2f}")
    reasons += [f"{c['label']} {c['score']} reaches {c['threshold']} in {side}" for side, c in causes if "score" in c]
    expected = [", ".join(post["expected"]) or "-"] if "expected" in post else []
    return [
        post["id"],
        post["a"]["action"],
        post["b"]["action"],
        *(reasons[:1] or ["-"]),
        *expected,
        post["text"][:120],
    ]
