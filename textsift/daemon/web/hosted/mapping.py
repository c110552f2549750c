"""Which of our labels stand behind each of OpenAI's categories and each of Perspective's attributes."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from textsift.config.settings import ApiSettings
from textsift.errors import UsageError
from textsift.models.kinds import KINDS
from textsift.models.manifest import Manifest
from textsift.models.results import Classification

# Each entry is a list of alternatives, and `&` joins labels that must all apply. These are the starters' labels.
CATEGORIES: dict[str, list[str]] = {
    "harassment": ["harassment"],
    "harassment/threatening": ["harassment & violence"],
    "hate": ["hate"],
    "hate/threatening": ["hate & violence"],
    "illicit": ["illicit"],
    "illicit/violent": [],
    "self-harm": ["self_harm"],
    "self-harm/instructions": [],
    "self-harm/intent": [],
    "sexual": ["sexual"],
    "sexual/minors": [],
    "violence": ["violence"],
    "violence/graphic": [],
}
ATTRIBUTES: dict[str, list[str]] = {
    "TOXICITY": ["offensive"],
    "SEVERE_TOXICITY": ["offensive & profanity", "offensive & hate", "offensive & violence"],
    "INSULT": ["harassment"],
    "THREAT": ["violence"],
    "IDENTITY_ATTACK": ["hate"],
    "PROFANITY": ["profanity"],
    "SEXUALLY_EXPLICIT": ["sexual"],
    "SPAM": ["spam"],
}

_Label = tuple[str, str]  # a model's name, and one of its labels


@dataclass(frozen=True)
class Formula:
    """Alternatives, each of labels that must all apply. Its score is the highest product of their scores.

    >>> threat = Formula([[("labels", "hate"), ("labels", "violence")]])
    >>> threat.score(Classification(False, {}, {"labels": {"hate": 0.9, "violence": 0.5}}))
    0.45
    """

    alternatives: Sequence[Sequence[_Label]]

    def score(self, found: Classification) -> float:
        products = (math.prod(found.scores[model][label] for model, label in each) for each in self.alternatives)
        return round(max(products), 4)

    def applies(self, labels: Collection[tuple[str, str]]) -> bool:
        """Whether all the labels of one alternative are among these, each of which is given with its model."""
        return any(all(label in labels for label in each) for each in self.alternatives)


class LabelMapping:
    """Finds each name's formula among the labels that are served, which a reload can change.

    The setting comes first, then a label that has the very name, then the default.

        LabelMapping(ATTRIBUTES, settings.attributes).formulas(manifests)["THREAT"].score(classification)
    """

    def __init__(self, defaults: Mapping[str, Sequence[str]], given: Mapping[str, Sequence[str]]) -> None:
        self._defaults, self._given = defaults, given

    def formulas(self, manifests: Mapping[str, Manifest]) -> dict[str, Formula]:
        """For the names that these models can score. A model that finds no harm counts only if the setting asks."""
        every = _labels(manifests)
        harms = _labels({name: manifest for name, manifest in manifests.items() if KINDS[manifest.kind].finds_harm})
        found = {
            name: _alternatives([name], harms) or _alternatives(default, harms)
            for name, default in self._defaults.items()
        }
        found |= {name: _alternatives(given, every) for name, given in self._given.items()}
        return {name: Formula(alternatives) for name, alternatives in found.items() if alternatives}


def check_mappings(settings: ApiSettings, manifests: Mapping[str, Manifest]) -> None:
    """Raises `UsageError` for an entry of `[api.categories]` or `[api.attributes]` that could never apply."""
    for name in settings.categories.keys() - CATEGORIES.keys():
        raise UsageError(f"wrong setting: api.categories: OpenAI has no {name!r}; it has {', '.join(CATEGORIES)}")
    served = _labels(manifests)
    for table, entries in (("categories", settings.categories), ("attributes", settings.attributes)):
        for name, alternatives in entries.items():
            for label in (label for each in alternatives for label in _parts(each, served)):
                if _folded(label) not in served:
                    known = ", ".join(places[0][1] for places in served.values())
                    problem = f"no model has the label {label.strip()!r}; the labels are {known}"
                    raise UsageError(f"wrong setting: api.{table}.{name}: {problem}")


def _labels(manifests: Mapping[str, Manifest]) -> dict[str, list[_Label]]:
    """By folded name, since several models may have one label."""
    labels: dict[str, list[_Label]] = {}
    for model, manifest in manifests.items():
        for label in manifest.labels:
            labels.setdefault(_folded(label), []).append((model, label))
    return labels


def _alternatives(written: Sequence[str], served: Mapping[str, list[_Label]]) -> list[tuple[_Label, ...]]:
    choices = ([served.get(_folded(label), []) for label in _parts(each, served)] for each in written)
    return [labels for choice in choices for labels in itertools.product(*choice)]


def _parts(alternative: str, served: Collection[str]) -> list[str]:
    """A label may itself have an `&` in its name."""
    return [alternative] if _folded(alternative) in served else alternative.split("&")


def _folded(name: str) -> str:
    return name.strip().casefold().replace("-", "_")
