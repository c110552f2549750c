"""The models that a worker serves: its bundles, each with what it has learned online."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from textsift.models.bundle import Bundle
from textsift.models.cache import ResultCache
from textsift.models.engine import Engine
from textsift.models.online import Arrays, learner_class
from textsift.serving.loading import ModelSet


class Learned(Protocol):
    """What serving needs of a learner's snapshot."""

    epoch: int
    updates: int
    labels: list[str]
    arrays: Arrays

    @property
    def version(self) -> str: ...


@dataclass(frozen=True)
class Served:
    """The models of one moment. Take it once for a window, so that all of the window's posts meet the same ones."""

    models: ModelSet
    learned: Mapping[str, Learned]  # for the models that have learned anything
    engine: Engine  # runs the bundles with that on top


class ModelRegistry:
    """Holds what is served now. Any thread may change it, and a reader never waits.

    registry = ModelRegistry(models)
    registry.take_snapshot("topic", models.bases["topic"].version, snapshot)
    registry.served.engine.bundles["topic"].version  # such as c41d0a9e.0+8
    """

    served: Served

    def __init__(
        self, models: ModelSet, cached_results: int = 0, changed: Callable[[Served], None] = lambda served: None
    ) -> None:
        self._lock, self._changed = threading.Lock(), changed
        self._cache = ResultCache(cached_results) if cached_results else None
        self._snapshots: dict[tuple[str, str], Learned] = {}  # by model and base bundle
        self.take_models(models)

    @property
    def bases(self) -> Mapping[str, Bundle]:
        return self.served.models.bases

    def take_models(self, models: ModelSet) -> None:
        with self._lock:
            self._serve(models, {name: self._bundle(name, base) for name, base in models.bases.items()})

    def take_snapshot(self, model: str, base: str, snapshot: Learned | None) -> None:
        """Snapshots for other bundles are kept too, for when one of those is rolled out."""
        with self._lock:
            self._snapshots.pop((model, base), None)
            if snapshot:
                self._snapshots[model, base] = snapshot
            if model in self.bases and self.bases[model].version == base:
                bundles = self.served.engine.bundles | {model: self._bundle(model, self.bases[model])}
                self._serve(self.served.models, bundles)

    def _bundle(self, name: str, base: Bundle) -> Bundle:
        if (snapshot := self._snapshots.get((name, base.version))) is None:
            return base
        model = learner_class(base.model.kind).served(base.model, snapshot.labels, snapshot.arrays)
        return replace(base, model=model, version=snapshot.version)

    def _serve(self, models: ModelSet, bundles: Mapping[str, Bundle]) -> None:
        keys = {name: (name, base.version) for name, base in models.bases.items()}
        learned = {name: self._snapshots[key] for name, key in keys.items() if key in self._snapshots}
        self.served = Served(models, learned, Engine(bundles, self._cache))
        self._changed(self.served)
