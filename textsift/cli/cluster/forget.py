import sys
from typing import Annotated

from typer import Option

from textsift.cli.options import Bootstrap, Config
from textsift.errors import TextsiftError, UsageError
from textsift.terminal import printable


def forget(
    post: Annotated[str | None, Option(metavar="ID", help="As feedback gave it in `post`.")] = None,
    author: Annotated[str | None, Option(metavar="ID", help="As feedback gave it in `author`.")] = None,
    text: Annotated[str | None, Option(help="The post's whole text, in any letter case or spacing.")] = None,
    wait: Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for the learner.")] = 120,
    config: Config = None,
    bootstrap: Bootstrap = None,
) -> None:
    """Erase a post's or an author's text from all that textsift keeps, and from what the workers learned."""
    from textsift.admin.forget.places import PLACES, Erasure, out_of_reach
    from textsift.admin.forget.subject import Subject
    from textsift.config.loading import load_settings
    from textsift.kafka import Cluster

    given = [value for value in (post, author, text) if value is not None]
    if len(given) != 1 or not given[0].strip():
        raise UsageError("give one of --post ID, --author ID and --text TEXT, and do not leave it blank")
    settings = load_settings(config, {"kafka.bootstrap": bootstrap})
    erasure = Erasure(settings, Cluster(settings.kafka), Subject(post, author, text), wait)
    erasure.find_feedback()
    failed = []
    for place in PLACES:
        print(f"{place.name(settings)}:")
        try:
            for line in place.erase(erasure):
                print(printable(f"  {line}"))
        except TextsiftError as error:
            failed.append(place.name(settings))
            print(printable(f"  FAILED: {error}"))
    print("\n  ".join(["textsift cannot reach these, so see to them yourself:", *out_of_reach(settings)]))
    if text is None and not erasure.entries:
        print("no feedback has that id; feedback that was sent without one is found by --text", file=sys.stderr)
    if failed:
        raise TextsiftError(f"the text is not yet gone from {' or '.join(failed)}")
