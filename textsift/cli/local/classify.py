import sys
from enum import StrEnum
from itertools import starmap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from textsift.cli.options import Config, Device, EncoderFolder, Models, pairs, with_text_layout
from textsift.data.layout import Layout
from textsift.errors import UsageError
from textsift.terminal import print_json


class Markup(StrEnum):
    none = "none"
    html = "html"


@with_text_layout
def classify(
    file: Annotated[
        Path | None, Argument(help="JSON, CSV, TSV, Excel, Parquet or plain lines.  [default: standard input]")
    ] = None,
    model: Models = None,
    explain: Annotated[bool, Option("--explain", help="Add the words that led to each label.")] = False,
    markup: Annotated[
        Markup, Option(help="With html, the visible text is classified, and the links go to the rules.")
    ] = Markup.none,
    route: Annotated[
        str | None,
        Option(
            metavar="TOPIC",
            help="Read each row as the configuration's route for this input reads an event, in context.",
        ),
    ] = None,
    config: Config = None,
    device: Device = None,
    encoder: EncoderFolder = None,
    *,
    layout: Layout,
) -> None:
    """Print a verdict for each row, as JSON Lines. Needs no broker."""
    from textsift.api import Classifier
    from textsift.data.files import Row, SoundRows, stream_rows
    from textsift.messages.json_text import to_json
    from textsift.messages.posts import Post, post_of
    from textsift.state.learning_models import UNLEARNED

    if route and (markup != Markup.none or (*layout.text_columns, layout.id_column) != ("text", "id")):
        raise UsageError("the route names the fields and the markup; leave out --text-column, --id-column and --markup")
    rows = SoundRows(stream_rows(None if str(file) == "-" else file, layout, need_text=not route))
    models = pairs(model, "--model", "NAME=DIR") or None
    classifier = Classifier(models, config=config, device=device, encoder=encoder, shared_context=False)
    if classifier.omits_feedback:
        print("note:", UNLEARNED % ("`classify`", "call a worker's API"), file=sys.stderr)

    def post(number: int, row: Row) -> Post:
        id = number if row.id is None else row.id
        if markup == Markup.none and len(layout.text_columns) == 1 and "*" not in layout.text_columns[0]:
            return Post(id, row.text, classifier.models, row.record)
        return post_of(id, row.parts, markup.value, classifier.models, row.record)

    if route:
        outcomes = classifier.classify_events((row.record for _, row in rows), route=route, explain=explain)
    else:
        outcomes = classifier.verdicts(starmap(post, rows), explain=explain)
    for outcome in outcomes:
        print_json(to_json(outcome))
    sys.stdout.buffer.flush()
    rows.raise_faults()
