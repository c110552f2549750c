"""Takes an author out of the counts of authors and waves."""

from collections.abc import Iterator
from contextlib import closing

from textsift.config.settings import Settings
from textsift.context.stores.store import Bounds
from textsift.context.tracker import Tracker, digest
from textsift.kafka import Cluster, Producer
from textsift.state.waves import forgetting

_PATIENCE_SECONDS = 30.0


def forget_counts(settings: Settings, cluster: Cluster, author: str | None) -> Iterator[str]:
    """Yields a line for each thing that it did. Raises `TextsiftError`."""
    context, kafka = settings.context, settings.kafka
    if author is None:
        yield "it holds no text; --author takes an author out of its counts"
    elif context.url:
        patient = context.model_copy(update={"timeout_seconds": _PATIENCE_SECONDS})
        posts = Tracker.open(patient, kafka.group).store.forget(digest(author))
        yield f"removed {posts} post{'s' * (posts != 1)} from the counts"
    elif settings.learning.enabled and {kafka.feedback, kafka.state} <= cluster.topics().keys():
        with closing(Producer(cluster)) as producer:
            producer.write(forgetting(kafka.state, kafka.group, digest(author)), patience=_PATIENCE_SECONDS)
        yield "told the running workers to remove the author from their counts"
    else:
        hours = 2 * Bounds.of(context).idle / 3_600_000
        yield f"with no learning, the workers cannot be told; they drop an idle author within {hours:g} hours"
