import logging
from collections import Counter
from enum import StrEnum
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option, echo

from textsift.cli.local.evaluate import show_scores
from textsift.cli.options import Cache, Device, pairs, with_layout
from textsift.cores import limit_threads
from textsift.data.layout import Layout
from textsift.errors import UsageError
from textsift.models.kinds import KINDS

if TYPE_CHECKING:
    from textsift.train.training import Trained

log = logging.getLogger(__name__)

_BUSY_SHARE = 0.05  # of posts, from which a review queue is likely to overflow


class Preset(StrEnum):
    default = "default"
    paper = "paper"


def _list_options(kind: str | None) -> None:
    """Prints what `--set` takes for that kind of model, and exits."""
    if kind is None:
        return
    if kind not in KINDS:
        raise BadParameter(f"there is no model kind {kind!r}; name one of {', '.join(KINDS)}")

    from textsift.models.model import model_class
    from textsift.train.recipes import RECIPES

    for name, field in model_class(kind).options_type.model_fields.items():
        if not field.exclude_if:  # those record what `--start-from` added, and are not for `--set`
            values = {"default": field.default, "paper": RECIPES[kind].paper_options.get(name)}
            known = "; ".join(f"{whose}: {value}" for whose, value in values.items() if value is not None)
            echo(f"{name}  [{known}]" if known else name)
            echo(fill(f"{field.description}.", 80, initial_indent="    ", subsequent_indent="    "))
    raise Exit


@with_layout
def train(
    kind: Annotated[str, Argument(metavar="|".join(KINDS), help="The model to train.")],
    files: Annotated[list[Path], Argument(help="Labelled rows: JSON Lines, CSV, TSV and other formats.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the bundle.")],
    start_from: Annotated[
        str | None,
        Option(metavar="BUNDLE", help="Go on from this bundle, such as starter:spam, and keep what it knows."),
    ] = None,
    preset: Annotated[Preset, Option(help="What measures best on short posts, or the paper's.")] = Preset.default,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A model option. Repeatable.")
    ] = None,
    help_options: Annotated[
        str | None,
        Option(metavar="KIND", is_eager=True, callback=_list_options, help="List that model's options, and exit."),
    ] = None,
    dev: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to calibrate on.  [default: a tenth of FILES]")
    ] = None,
    target_precision: Annotated[float | None, Option(min=0, max=1, help="Pick thresholds that reach it.")] = None,
    review_precision: Annotated[
        float | None, Option(min=0, max=1, help="Give the bundle a policy that reviews at this precision.")
    ] = None,
    block_precision: Annotated[float | None, Option(min=0, max=1, help="And one that blocks at this.")] = None,
    harm_share: Annotated[
        float, Option(min=0.0001, max=0.9999, help="For that policy, the share of live posts that have each label.")
    ] = 0.02,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Train the encoder too. The bundle then carries it.")
    ] = False,
    fine_tune_epochs: Annotated[int, Option(min=1, metavar="N")] = 3,
    encoder: Annotated[str | None, Option(metavar="NAME|DIR", help="Any BERT-family model.")] = None,
    encoder_layers: Annotated[int | None, Option(min=1, metavar="N", help="How many to use.  [default: 6]")] = None,
    encoder_of: Annotated[
        str | None, Option(metavar="BUNDLE", help="Share this bundle's encoder and its pass, as with starter:labels.")
    ] = None,
    glove: Annotated[Path | None, Option(metavar="FILE", help="Word vectors, for the paper's label model.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Device = None,
    cache: Cache = None,
    *,
    layout: Layout,
) -> None:
    """Train a bundle, and print its scores on held-out rows."""
    limit_threads()

    from textsift.config.loading import load_settings
    from textsift.data.examples import by_frequency, check_classes, warn_of_conflicts, warn_of_leaks
    from textsift.data.labelling import read_examples
    from textsift.models.manifest import locate, read_manifest, require_unused

    if kind not in KINDS:
        raise UsageError(f"there is no model kind {kind!r}; train one of {', '.join(KINDS)}")
    require_unused(out)
    parent = read_manifest(locate(start_from))[0] if start_from is not None else None
    if parent and parent.kind != kind:
        raise UsageError(f"--start-from: {start_from} is a {parent.kind} model, so use `textsift train {parent.kind}`")
    many, known = KINDS[kind].multi_label, parent.labels if parent else []
    examples = read_examples(files, layout, many, known)
    check_classes(examples, many, known)
    held_out = read_examples([dev], layout, many, list(dict.fromkeys([*known, *by_frequency(examples)]))) if dev else []
    warn_of_conflicts([*examples, *held_out])
    warn_of_leaks(examples, held_out)
    options = pairs(changes, "--set", "KEY=VALUE")
    worker = load_settings(None, {"worker.device": device, "worker.encoder": encoder}).worker

    from textsift.serving.loading import bundle_loader
    from textsift.train import training
    from textsift.train.policy import Target

    config = training.TrainingConfig(
        kind=kind,
        paper=preset == Preset.paper,
        options=options,
        encoder=worker.encoder,
        layers=encoder_layers,
        encoder_of=encoder_of,
        fine_tune=fine_tune_epochs * fine_tune,
        glove=glove,
        target_precision=target_precision,
        policy=Target(harm_share, review_precision, block_precision) if review_precision or block_precision else None,
        seed=seed,
        cache=cache,
        start_from=start_from,
    )
    config.model_options()
    trained = training.train(config, examples, bundle_loader(worker.model_copy(update={"runtime": "torch"})), held_out)
    trained.save(out, [file.name for file in files])
    log.info("wrote %s; its scores on %d held-out rows follow", out, trained.scores["rows"])
    show_scores(trained.scores)
    _report_actions(trained, out)


def _report_actions(trained: "Trained", folder: Path) -> None:
    """Says what the new bundle would do to its held-out rows, served with no `[[policy]]`."""
    from textsift.decision.policy import Policy
    from textsift.decision.thresholds import thresholds_for
    from textsift.models.manifest import read_manifest
    from textsift.models.results import Classification

    kind, labels = trained.model.kind, trained.model.labels
    if not KINDS[kind].finds_harm or not trained.held_out_prediction:
        return
    policy = Policy(thresholds_for(None, {kind: read_manifest(folder)[0]}))
    actions: Counter[str] = Counter()
    for row in trained.held_out_prediction.scores.tolist():
        scores = dict(sorted(zip(labels, row, strict=True), key=lambda pair: -pair[1]))
        actions[policy.decide(Classification(False, {}, {kind: scores})).action] += 1
    review, block = (actions[action] / actions.total() for action in ("review", "block"))
    log.log(
        logging.WARNING if review + block > _BUSY_SHARE else logging.INFO,
        "its default policy would send %s of the %s held-out rows to review, and block %s. Live traffic may differ: "
        "`textsift policy` fits the thresholds to a sample of it and to the size of your review queue",
        *(f"{review:.1%}", f"{actions.total():,}", f"{block:.1%}"),
    )
