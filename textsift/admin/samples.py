"""Tries a route on the newest records of its input, and writes nothing."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from textsift.config.settings import Route
from textsift.judge.step import Judge
from textsift.kafka import Cluster, Consumer
from textsift.kafka.reading import read_to_end
from textsift.messages.dead_letters import Rejected, TryLater
from textsift.messages.formats.decoders import Decoder
from textsift.messages.posts import Post, Skipped, read_record
from textsift.messages.records import Record

_SAMPLE = 20  # records


@dataclass
class Trial:
    """What would become of some records. Each counter is by a description of the outcome.

    >>> print(Trial(verdicts=Counter(allow=3), skips=Counter(only=1)))
    3 would get allow; 1 would be skipped (only)
    """

    verdicts: Counter[str] = field(default_factory=Counter)
    skips: Counter[str] = field(default_factory=Counter)
    dead_letters: Counter[str] = field(default_factory=Counter)
    waits: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        forms = {
            "get {}": self.verdicts,
            "be skipped ({})": self.skips,
            "be dead-lettered ({})": self.dead_letters,
            "wait ({})": self.waits,
        }
        return "; ".join(
            f"{count} would {form.format(what)}"
            for form, counts in forms.items()
            for what, count in counts.most_common()
        )


def newest_records(cluster: Cluster, topic: str) -> list[Record]:
    """Read outside any group, so that no offset moves."""
    records: list[Record] = []
    with closing(Consumer(cluster)) as consumer:
        starts = {p: end - _SAMPLE for p, (_, end) in consumer.bounds(consumer.partitions(topic)).items()}
        for polled in read_to_end(consumer, topic, starts):
            records = sorted([*records, *polled], key=lambda record: record.timestamp)[-_SAMPLE:]
    return records


def try_route(route: Route, decode: Decoder, records: Sequence[Record], served: Sequence[str], judge: Judge) -> Trial:
    """`served` names the models."""
    trial, posts = Trial(), list[Post]()
    for record in records:
        try:
            posts.append(read_record(record, decode, route, served))
        except Skipped as skip:
            trial.skips[skip.reason] += 1
        except Rejected as rejection:
            trial.dead_letters[f"{rejection.reason}: {rejection.detail}"] += 1
        except TryLater as later:
            trial.waits[later.cause()] += 1
    for judged in judge.judge(posts):
        if isinstance(judged, Rejected):
            trial.dead_letters[f"{judged.reason}: {judged.detail}"] += 1
        else:
            verdict = judged.verdict
            trial.verdicts[verdict.action + "".join(f" by the rule {name}" for name in verdict.rules[:1])] += 1
    return trial
