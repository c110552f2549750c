"""Texts in, results out: each text is normalised once, and each piece of it is encoded once for all models."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from operator import itemgetter

import numpy as np
import torch

from textsift.models.batch import Batch, Floats
from textsift.models.bundle import Bundle
from textsift.models.cache import Answer, Key, ResultCache, digest
from textsift.models.encoder.states import SharedStates
from textsift.models.labelled.marks import Marks, marks_of
from textsift.models.labelled.rulings import Standing
from textsift.models.model import Model, Prediction
from textsift.models.online import learner_class
from textsift.models.reasons import reasons
from textsift.models.results import Classification, Result
from textsift.models.text.ngrams import NgramCounter
from textsift.models.text.normalise import normalise, trace
from textsift.models.text.pieces import capped

MOST_SCORES = 20

_NO_STANDING = Standing()


@dataclass(slots=True)
class Request:
    """A text, and the names of the models that are to read it."""

    text: str
    models: Collection[str]
    explain: bool = False
    links: Sequence[str] = ()  # the targets of the links in its markup, which corrections heed


@dataclass
class Usage:
    """The time that an engine spent in each stage, and its look-ups in the result cache."""

    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    hits: int = 0
    misses: int = 0


@dataclass(slots=True)
class _Item:
    """A request on its way through the steps."""

    request: Request
    text: str  # as much of it as is read
    forms: dict[int, str]  # normalised, by version of the text preparation
    digests: dict[int, bytes]  # of those forms, where the cache may be used
    answers: dict[str, Answer]  # by model
    marks: Marks | None = None

    def normalised(self, version: int) -> str:
        if version not in self.forms:
            self.forms[version] = normalise(self.text, version)
        return self.forms[version]

    def standing(self, model: Model) -> Standing:
        if not model.reads_marks:
            return _NO_STANDING
        self.marks = self.marks or marks_of(self.request.text, self.request.links)
        return model.standing(self.marks)


_Work = dict[str, tuple[list[_Item], Batch]]  # for each model, some items, and the batch with a row for each


class Engine:
    """Runs a set of bundles. Threads may share it on a CPU. It decides no action.

    engine = Engine({"spam": loader.open("starter:spam")})
    (classification,) = engine.classify([Request("WIN a free prize", ["spam"])])
    classification.results["spam"]["scores"]
    """

    def __init__(self, bundles: Mapping[str, Bundle], cache: ResultCache | None = None) -> None:
        self.bundles = dict(bundles)
        self.cache = cache
        self._of_thread = threading.local()

    @property
    def _usage(self) -> Usage:
        if not hasattr(self._of_thread, "usage"):
            self._of_thread.usage = Usage()
        return self._of_thread.usage

    def take_usage(self) -> Usage:
        """The calling thread's, since its last call."""
        usage, self._of_thread.usage = self._usage, Usage()
        return usage

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        """A stage within another counts only for itself."""
        started, counted = time.perf_counter(), sum(self._usage.seconds.values())
        yield
        within = sum(self._usage.seconds.values()) - counted
        self._usage.seconds[name] += max(time.perf_counter() - started - within, 0)

    def classify(self, requests: Sequence[Request]) -> list[Classification]:
        """One for each request, in order. Memory grows with the requests' total length."""
        items = self._normalise(requests)
        uncached = self._look_up(items)
        work = self._work(uncached)
        self._predict(work)
        self._explain(work)
        return self._classifications(items)

    def _normalise(self, requests: Sequence[Request]) -> list[_Item]:
        with self._stage("normalise"):
            items = [_Item(request, capped(request.text), {}, {}, {}) for request in requests]
            readers: defaultdict[int, set[str]] = defaultdict(set)
            for name, bundle in self.bundles.items():
                readers[bundle.model.text_version].add(name)
            for version, names in readers.items():
                cacheable = []
                for item in (item for item in items if not names.isdisjoint(item.request.models)):
                    if self.cache and not item.request.explain:
                        cacheable.append(item)
                    else:
                        item.normalised(version)
                if self.cache:
                    self._find_digests(self.cache, cacheable, version)
        return items

    @staticmethod
    def _find_digests(cache: ResultCache, items: Sequence[_Item], version: int) -> None:
        """Normalises only the texts that the cache has not seen as they are."""
        keys, new = [(version, digest(item.text)) for item in items], []
        for item, key, known in zip(items, keys, cache.digests.get_all(keys), strict=True):
            if known is None:
                new.append((key, known := digest(item.normalised(version))))
            item.digests[version] = known
        cache.digests.put_all(new)

    def _look_up(self, items: Sequence[_Item]) -> dict[str, list[_Item]]:
        """Takes what the cache has. Returns, for each model, the items that it has yet to answer."""
        uncached: dict[str, list[_Item]] = {}
        for name in self.bundles:
            wanting = [item for item in items if name in item.request.models]
            if self.cache:
                asking = [item for item in wanting if item.digests]
                found = self.cache.answers.get_all(self._keys(name, asking))
                for item, answer in zip(asking, found, strict=True):
                    if answer:
                        item.answers[name] = answer
                misses = found.count(None)
                self._usage.misses += misses
                self._usage.hits += len(found) - misses
            if left := [item for item in wanting if name not in item.answers]:
                uncached[name] = left
        return uncached

    def _work(self, uncached: Mapping[str, list[_Item]]) -> _Work:
        versions = {name: self.bundles[name].model.text_version for name in uncached}
        texts = {name: [item.normalised(versions[name]) for item in items] for name, items in uncached.items()}
        return {name: (uncached[name], batch) for name, batch in self.batches(texts).items()}

    def _predict(self, work: _Work) -> None:
        """Gives the items each model's answers, and the cache too."""
        for name, prediction in self._predictions(work).items():
            items = work[name][0]
            for item, answer in zip(items, self._answers(name, prediction), strict=True):
                item.answers[name] = answer
            if self.cache:
                kept = [item for item in items if item.digests]
                self.cache.answers.put_all(zip(self._keys(name, kept), [i.answers[name] for i in kept], strict=True))

    def _explain(self, predicted: _Work) -> None:
        """Adds reasons to the results of the requests that ask for them."""
        for name, (items, batch) in predicted.items():
            results = {row: item.answers[name][0] for row, item in enumerate(items) if item.request.explain}
            for result in results.values():
                result["reasons"] = {}
            if not (pairs := [(row, label) for row, result in results.items() for label in result["labels"]]):
                continue
            with self._stage("explain"):
                model, encoder = self.bundles[name].model, self.bundles[name].encoder
                indices = [model.labels.index(label) for _, label in pairs]
                weights = model.attribute(batch.take([row for row, _ in pairs]), indices, encoder)
                for (row, label), characters in zip(pairs, weights, strict=True):
                    text = items[row].text
                    results[row]["reasons"][label] = reasons(text, trace(text, model.text_version), characters)

    def _classifications(self, items: Sequence[_Item]) -> list[Classification]:
        every = [Classification(len(item.text) < len(item.request.text), {}, {}) for item in items]
        for name, bundle in self.bundles.items():
            for item, found in zip(items, every, strict=True):
                if name not in item.request.models:
                    continue
                result, scores, likeness = item.answers[name]
                if likeness:
                    found.likeness[name] = likeness
                found.ruled |= item.standing(bundle.model).ruling is not None
                found.results[name], found.scores[name] = result, result["scores"]
                if scores is not None:
                    pairs = zip(bundle.model.labels, scores.tolist(), strict=True)
                    found.scores[name] = dict(sorted(pairs, key=itemgetter(1), reverse=True))
        return every

    def _keys(self, name: str, items: Sequence[_Item]) -> list[Key]:
        version, model = self.bundles[name].version, self.bundles[name].model
        return [(name, version, item.digests[model.text_version], item.standing(model)) for item in items]

    def warm_up(self) -> None:
        """Runs every model once, past the cache. Raises if they cannot work."""
        Engine(self.bundles).classify([Request("A short text to read. 一句普通的话。", list(self.bundles))])

    def features(self, name: str, texts: Sequence[str]) -> Floats:
        """[texts, inputs] what a model's online learner takes of each."""
        model = self.bundles[name].model
        prepared = [normalise(capped(text), model.text_version) for text in texts]
        features = learner_class(model.kind).features(model, self.batches({name: prepared})[name])
        if not np.isfinite(features).all():
            raise FloatingPointError(f"the model {name} has a feature that is not a number")
        return features

    def batches(self, texts: Mapping[str, Sequence[str]]) -> dict[str, Batch]:
        """For each model's normalised texts, its batch. A piece is encoded when a model first needs its states."""
        shared, counter, batches = cache(lambda encoder: SharedStates(encoder, self._stage)), NgramCounter(), {}
        for name, some in texts.items():
            options, encoder = self.bundles[name].model.options, self.bundles[name].encoder
            spans = [options.cut(text) for text in some]
            if encoder:
                batch = Batch(some, spans, None, shared(encoder).encode, counter, shared(encoder).encode)
                batches[name] = batch.early() if options.reads_early else batch
            else:
                batches[name] = Batch(some, spans, counter=counter)
        return batches

    def _predictions(self, work: _Work) -> dict[str, Prediction]:
        """Queues the work of every model on the device, and copies all their answers back at once."""
        models = {name: self.bundles[name].model for name in work}
        answers = {}
        for name in sorted(models, key=lambda name: models[name].waits_for_device):
            with self._stage(models[name].kind):
                answers[name] = models[name].answer(work[name][1])
        if not answers:
            return {}
        with self._stage("results"):
            flat = torch.cat([answer.flatten() for answer in answers.values()]).cpu()
            parts = flat.split([answer.numel() for answer in answers.values()])
            return {
                name: models[name].prediction_for(
                    part.view(answer.shape).numpy(), [item.standing(models[name]) for item in work[name][0]]
                )
                for (name, answer), part in zip(answers.items(), parts, strict=True)
            }

    def _answers(self, name: str, prediction: Prediction) -> list[Answer]:
        bundle = self.bundles[name]
        if not np.isfinite(prediction.scores).all():
            raise FloatingPointError(f"the model {name} gave a score that is not a number")
        with self._stage("results"):
            labels = bundle.model.labels
            scores = prediction.scores.astype(np.float64).round(4)
            order = np.argsort(-scores, axis=1, kind="stable")
            best = np.take_along_axis(scores, order[:, :MOST_SCORES], 1).tolist()
            chosen = np.take_along_axis(prediction.chosen, order, 1).tolist()
            version = bundle.version
            results: list[Result] = [
                {"labels": list(compress(ranked, flags)), "scores": dict(zip(ranked, values)), "model": version}  # noqa: B905
                for ranked, values, flags in zip(np.array(labels, object)[order].tolist(), best, chosen, strict=True)
            ]
            for row, correction in prediction.corrections.items():
                results[row]["correction"] = correction
            unlisted = len(labels) > MOST_SCORES
            return [
                (result, scores[row].copy() if unlisted else None, prediction.likeness.get(row))
                for row, result in enumerate(results)
            ]
