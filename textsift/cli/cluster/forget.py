import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from textsift.cli.options import Bootstrap, Config, DatabaseUrl
from textsift.errors import TextsiftError, UsageError
from textsift.terminal import printable

if TYPE_CHECKING:
    from textsift.admin.forget.subject import Subject
    from textsift.config.settings import ConsoleSettings


def forget(
    post: Annotated[str | None, Option(metavar="ID", help="As the post has it, or feedback in `post`.")] = None,
    author: Annotated[str | None, Option(metavar="ID", help="As the post has it, or feedback in `author`.")] = None,
    text: Annotated[str | None, Option(help="The post's whole text, in any letter case or spacing.")] = None,
    wait: Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for the learner.")] = 120,
    config: Config = None,
    bootstrap: Bootstrap = None,
    database: DatabaseUrl = None,
) -> None:
    """Erase a post's or an author's text from all that textsift keeps, and from what the workers learned."""
    from textsift.admin.forget.places import PLACES, Erasure, out_of_reach
    from textsift.admin.forget.subject import Subject
    from textsift.config.loading import load_settings
    from textsift.kafka import Cluster

    given = [value for value in (post, author, text) if value is not None]
    if len(given) != 1 or not given[0].strip():
        raise UsageError("give one of --post ID, --author ID and --text TEXT, and do not leave it blank")
    settings = load_settings(config, {"kafka.bootstrap": bootstrap, "console.database": database})
    erasure = Erasure(settings, Cluster(settings.kafka), Subject(post, author, text), wait)
    # The console comes first, or it might send feedback with the text afterwards.
    failed = [] if _forget_in_console(settings.console, erasure.subject) else ["the console"]
    erasure.find_feedback()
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


def _forget_in_console(settings: "ConsoleSettings", subject: "Subject") -> bool:
    """False if the text may stay there."""
    from textsift.console.cases import erasure
    from textsift.console.storage.database import Database, is_missing

    print("the console:")
    try:
        if is_missing(settings.database):
            print(printable(f"  there is no {settings.database}; if you run a console, give its --database too"))
            return "database" not in settings.model_fields_set
        removed = erasure.forget(Database(settings.database), subject.post, subject.author, subject.text)
    except TextsiftError as error:
        print(printable(f"  FAILED: {error}"))
        return False
    counts = ", ".join(f"{kind}: {count}" for kind, count in removed.items())
    print(f"  removed {counts}" if removed else "  nothing found")
    return True
