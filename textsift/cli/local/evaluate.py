from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from textsift.cli.options import Cache, Device, EncoderFolder, with_layout
from textsift.data.layout import Layout
from textsift.errors import UsageError
from textsift.terminal import print_json, print_table

_MISTAKES = 10


@with_layout
def evaluate(
    bundle: Annotated[str, Argument(metavar="DIR", help="A bundle's folder, or starter:NAME.")],
    file: Annotated[Path, Argument(help="Labelled rows that it was not trained on.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, with the curves, not tables.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page that shows what each threshold would do.")
    ] = None,
    device: Device = None,
    encoder: EncoderFolder = None,
    cache: Cache = None,
    *,
    layout: Layout,
) -> None:
    """Score a bundle on labelled rows."""
    from textsift.config.loading import load_settings
    from textsift.data.examples import check_overlap
    from textsift.data.labelling import read_examples
    from textsift.models.kinds import KINDS
    from textsift.models.manifest import locate, read_manifest

    manifest, digest = read_manifest(locate(bundle))
    labels, many = manifest.labels, KINDS[manifest.kind].multi_label
    examples = read_examples([file], layout, many, labels)
    check_overlap(examples, labels)
    if report and not report.parent.is_dir():
        raise UsageError(f"--report: there is no folder {report.parent}")
    if report and report.exists() and (report.is_dir() or report.samefile(file)):
        raise UsageError(f"--report: {report} is a folder or the labelled file; name a page, such as report.html")
    worker = load_settings(None, {"worker.device": device, "worker.encoder": encoder}).worker

    from textsift.evaluation.entries import in_use
    from textsift.messages.json_text import to_json
    from textsift.serving.loading import bundle_loader
    from textsift.train.evaluation import measure, predict, worst_mistakes
    from textsift.train.featurizer import Featurizer
    from textsift.train.report import curves_of
    from textsift.train.report import report as page

    opened = bundle_loader(worker).open(bundle)
    prediction = predict(opened.model, Featurizer(opened.encoder, cache), examples)
    scores = {"model": digest, "kind": manifest.kind} | measure(labels, many, examples, prediction)
    scores["mistakes"] = worst_mistakes(labels, examples, prediction, _MISTAKES)
    if report:
        html = page(f"{bundle} on {file.name}", labels, examples, prediction, scores, in_use(manifest))
        report.write_text(html, "utf-8", "replace")
    if as_json:
        scores["curves"] = {label: curve.as_json() for label, curve in curves_of(labels, examples, prediction).items()}
        print_json(to_json(scores))
    else:
        show_scores(scores)


def show_scores(scores: Mapping[str, Any]) -> None:
    overall = [(name.replace("_", " "), value) for name, value in scores.items() if isinstance(value, int | float)]
    print_table(["measure", "value"], overall)
    by_label = [(label, *row.values()) for label, row in scores["labels"].items()]
    print_table(["label", "precision", "recall", "F1", "rows"], by_label)
    if mistakes := scores.get("mistakes"):
        rows = [(m["row"], ", ".join(m["expected"]), ", ".join(m["given"]), m["text"][:120]) for m in mistakes]
        print_table(["row", "expected", "given", "worst mistakes"], rows)
