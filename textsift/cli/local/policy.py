import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from textsift.cli.options import Config, Device, EncoderFolder, Markup, MarkupKind, Models, pairs, with_layout
from textsift.data.layout import Layout
from textsift.errors import UsageError
from textsift.models.kinds import KINDS
from textsift.terminal import printable

log = logging.getLogger(__name__)


@with_layout
def policy(
    file: Annotated[Path, Argument(help="A random sample of your traffic, or -. If it has labels, they are used.")],
    review_share: Annotated[
        str | None,
        Option(metavar="SHARE", help="The share of posts to review, as 0.01 or 1%.  [default: keep the thresholds]"),
    ] = None,
    labelled: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled rows that the models were not trained on.")
    ] = None,
    block_precision: Annotated[
        str | None,
        Option(metavar="SHARE", help="Block only where the labelled rows show this precision, such as 0.95."),
    ] = None,
    harm_share: Annotated[
        str | None, Option(metavar="SHARE", help="The share of the traffic that is harmful.  [default: estimated]")
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Fit a review threshold for this label too. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option("--except", metavar="LABEL", help="Let this label decide nothing. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Leave this label's thresholds as they are. Repeatable.")
    ] = None,
    model: Models = None,
    config: Config = None,
    markup: Markup = MarkupKind.none,
    device: Device = None,
    encoder: EncoderFolder = None,
    traffic_column: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="FILE's text column. The options below then describe the --labelled file alone."),
    ] = None,
    *,
    layout: Layout,
) -> None:
    """Print [[policy]] entries that fit a review budget. The findings go to standard error."""
    from textsift.evaluation.deployment import Deployment
    from textsift.evaluation.entries import as_toml, starting_entries
    from textsift.evaluation.sample import Sample, Scored, read_sample

    budget, precision = _share(review_share, "--review-share"), _share(block_precision, "--block-precision")
    harm = _share(harm_share, "--harm-share")
    deployment = Deployment.of(config, pairs(model, "--model", "NAME=DIR"))
    manifests = deployment.manifests
    posts_layout = Layout(traffic_column) if traffic_column else layout
    posts = read_sample(file, posts_layout, manifests.values(), markup, labelled=False if labelled else None)
    rows = read_sample(labelled, layout, manifests.values(), markup, labelled=True) if labelled else posts
    if rows.examples is None and (precision or harm):
        option = "--block-precision" if precision else "--harm-share"
        raise UsageError(f"{option} needs labelled rows; give them with --labelled, or name FILE's --label-column")

    from textsift.evaluation.evidence import Evidence
    from textsift.evaluation.findings import show_findings
    from textsift.evaluation.proposal import propose

    classifier = deployment.classifier(device, encoder)
    in_force = [entry for entry in classifier.policy.thresholds if not entry.when]
    exceptions = [entry for entry in classifier.policy.thresholds if entry.when]
    configured = deployment.settings.policy is not None and not 0 < len(exceptions) == len(deployment.settings.policy)
    entries, kept = starting_entries(in_force, manifests, configured, include or (), exclude or (), keep or ())
    traffic, evidence = Scored.by(classifier, Sample([*posts.posts, *posts.skipped]) if posts.skipped else posts), None
    if rows.examples is not None:
        try:
            scored = traffic if rows is traffic.sample else Scored.by(classifier, rows)
            evidence = Evidence(scored, entries, traffic, harm)
        except UsageError as error:
            if labelled or precision or harm:
                raise
            log.warning("the labels of %s are not used: %s", file, printable(str(error)))
    proposal = propose(entries, traffic, budget, evidence, precision, kept)
    show_findings(deployment, in_force, proposal, traffic, evidence)
    deciding = {entry.model for entry in proposal.entries + exceptions}
    off = [name for name, manifest in manifests.items() if KINDS[manifest.kind].finds_harm and name not in deciding]
    # The empty line keeps `>> textsift.toml` safe where that file's last line has no end.
    sys.stdout.buffer.write(f"\n{as_toml(proposal.entries + exceptions, off)}".encode())
    sys.stdout.buffer.flush()


def _share(given: str | None, option: str) -> float | None:
    if given is None:
        return None
    try:
        share = float(given.removesuffix("%")) / (100 if given.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise UsageError(f"{option} {given}: give a share between 0 and 1, such as 0.01, or a percentage, such as 1%")
    return share
