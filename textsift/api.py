"""The worker's models and policy, for use from Python with no broker."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, TypeVar

from textsift.config.loading import load_settings
from textsift.config.settings import Route
from textsift.decision.policy import Policy
from textsift.errors import TextsiftError, UsageError
from textsift.judge.decide import Judged
from textsift.messages.dead_letters import Rejected
from textsift.messages.posts import Post, Skipped, post_of, read_post
from textsift.models.manifest import manifests_of
from textsift.models.results import Classification

_SLICE_CHARACTERS = 50_000

Markup = Literal["none", "html"]
Item = TypeVar("Item")


class Classifier:
    """Loads bundles once, and gives texts the verdicts that a worker would which has had no feedback.

    `models` maps names to bundle folders. Without it they are those of the `config` file, or the three starters.
    The file's thresholds and rules apply, and are the attribute `policy`. Events are counted in the file's context
    store, or with `shared_context=False` always in this object's own memory.

        classifier = Classifier({"tickets": "bundles/tickets"})
        (verdict,) = classifier.classify(["My parcel never came"])
        verdict["results"]["tickets"]["labels"]
    """

    def __init__(
        self,
        models: Mapping[str, str | Path] | None = None,
        *,
        config: str | Path | None = None,
        device: str | None = None,
        encoder: str | Path | None = None,
        shared_context: bool = True,
    ) -> None:
        flags = {f"models.{name}": str(source) for name, source in (models or {}).items()}
        given = {"worker.device": device, "worker.encoder": str(encoder) if encoder else None}
        settings = load_settings(Path(config) if config else None, flags | given)
        sources = {name: settings.models[name] for name in models or settings.models}
        manifests_of(sources)  # a wrong folder is refused before torch is loaded

        from textsift.context.tracker import Tracker
        from textsift.judge.counting import Counting
        from textsift.judge.step import Judge, direct
        from textsift.models.engine import Engine
        from textsift.serving.loading import ModelSet, bundle_loader

        settings = settings.model_copy(update={"models": sources, "shadow": {}})
        loaded = ModelSet.load(settings, bundle_loader(settings.worker))
        self._judge = Judge(direct(Engine(loaded.bases)), loaded.policy)
        context = settings.context if shared_context else settings.context.model_copy(update={"url": ""})
        counting = Counting(Tracker.open(context, settings.kafka.group)) if context.enabled else None
        self._events_judge = replace(self._judge, context=counting)
        self._routes = {route.input: route for route in settings.routes}
        self.policy: Policy = loaded.policy
        self.models = list(sources)
        # Whether workers with these settings would also apply feedback, which this never does.
        self.omits_feedback = bool(settings.kafka.bootstrap and settings.learning.enabled)

    def classify(self, texts: Iterable[str], *, explain: bool = False, markup: Markup = "none") -> list[dict[str, Any]]:
        """A verdict for each text, in order. Their ids count from 1."""
        return list(self.stream(texts, explain=explain, markup=markup))

    def stream(
        self, texts: Iterable[str], *, explain: bool = False, markup: Markup = "none"
    ) -> Iterator[dict[str, Any]]:
        """The same, a batch at a time, for more texts than fit in memory."""
        if markup not in ("none", "html"):
            raise ValueError(f'markup is {markup!r}, not "none" or "html"')
        posts = (post_of(id, [(None, text)], markup, self.models, {}) for id, text in enumerate(_strings(texts), 1))
        return self.verdicts(posts, explain=explain)

    def classify_events(
        self, events: Iterable[Mapping[str, Any] | str], *, route: str | None = None, explain: bool = False
    ) -> Iterator[dict[str, Any]]:
        """What the worker would make of each event, read by the `config` file's route for the input topic `route`.

        Authors and waves are counted in order, and the counts go on from one call to the next.

        An event that gets no verdict gives `{"id": N, "skipped": reason}`, or `{"id": N, "rejected": reason,
        "detail": ...}` in place of a dead letter, where N counts the events from 1.
        """
        chosen = self._route(route)
        models = [name for name in chosen.models if name in self.models] or self.models

        def read(number: int, event: Mapping[str, Any] | str) -> Post | Skipped | Rejected:
            if not isinstance(event, Mapping | str):
                raise TypeError(f"an event is {type(event).__name__}, not a mapping")
            try:
                return read_post(event, chosen, models, number)
            except (Skipped, Rejected) as instead:
                return instead

        def message(number: int, outcome: Judged | Skipped | Rejected) -> dict[str, Any]:
            if isinstance(outcome, Skipped):
                return {"id": number, "skipped": outcome.reason}
            if isinstance(outcome, Rejected):
                return {"id": number, "rejected": outcome.reason, "detail": outcome.detail}
            return outcome.verdict.message(outcome.post.id)

        outcomes = self._outcomes(starmap(read, enumerate(events, 1)), explain or chosen.explain)
        return starmap(message, enumerate(outcomes, 1))

    def verdicts(self, posts: Iterable[Post], *, explain: bool = False) -> Iterator[dict[str, Any]]:
        """The verdict for each `Post`."""
        for some in _slices(posts):
            for judged in _all_read(some, self._judge.judge([replace(post, explain=explain) for post in some])):
                yield judged.verdict.message(judged.post.id)

    def classifications(self, posts: Iterable[Post]) -> Iterator[Classification]:
        """What every model says of each post, with every label's score, before any policy."""
        for some in _slices(replace(post, models=self.models) for post in posts):
            yield from _all_read(some, self._judge.classify(some).result())

    def _outcomes(
        self, read: Iterable[Post | Skipped | Rejected], explain: bool
    ) -> Iterator[Judged | Skipped | Rejected]:
        for some in _slices(read):
            judged = iter(self._events_judge.judge([replace(p, explain=explain) for p in some if isinstance(p, Post)]))
            yield from (next(judged) if isinstance(each, Post) else each for each in some)

    def _route(self, topic: str | None) -> Route:
        if topic is None and len(self._routes) == 1:
            return next(iter(self._routes.values()))
        if topic not in self._routes:
            problem = "name a route" if topic is None else f"no route reads {topic!r}"
            raise UsageError(f"{problem}; the configuration has routes for {', '.join(self._routes)}")
        return self._routes[topic]


def _strings(texts: Iterable[str]) -> Iterator[str]:
    if isinstance(texts, str):
        raise TypeError("texts is one string; put it in a list")
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"a text is {type(text).__name__}, not a string")
        yield text


def _all_read(posts: Sequence[Post], outcomes: Sequence[Item | Rejected]) -> Iterator[Item]:
    for post, outcome in zip(posts, outcomes, strict=True):
        if isinstance(outcome, Rejected):
            raise TextsiftError(f"the text of post {post.id} made a model fail: {outcome.detail}")
        yield outcome


def _slices(items: Iterable[Item]) -> Iterator[list[Item]]:
    some: list[Item] = []
    size = 0
    for item in items:
        some.append(item)
        if (size := size + (len(item.text) if isinstance(item, Post) else 0) + 20) >= _SLICE_CHARACTERS:
            yield some
            some, size = [], 0
    if some:
        yield some
