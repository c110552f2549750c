"""What a set of starters says of some texts, as a worker with no configuration would serve them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starters.judgements import HARMS
from textsift import Classifier
from textsift.models.manifest import read_manifest
from textsift.models.model import Flags, Prediction


class Served:
    def __init__(self, folder: Path) -> None:
        models = {kind: folder / kind for kind in ("spam", "labels", "topic")}
        self.manifests = {kind: read_manifest(path)[0] for kind, path in models.items()}
        self._classifier = Classifier(models)
        self._verdicts: dict[str, dict[str, Any]] = {}

    def verdicts(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        new = [text for text in dict.fromkeys(texts) if text not in self._verdicts]
        self._verdicts.update(zip(new, self._classifier.stream(new), strict=True))
        return [self._verdicts[text] for text in texts]

    def flagged(self, texts: Sequence[str]) -> Flags:
        return np.array([verdict["action"] != "allow" for verdict in self.verdicts(texts)], bool)

    def blocked(self, texts: Sequence[str]) -> Flags:
        return np.array([verdict["action"] == "block" for verdict in self.verdicts(texts)], bool)

    def prediction(self, kind: str, texts: Sequence[str]) -> Prediction:
        labels, results = self.manifests[kind].labels, [v["results"][kind] for v in self.verdicts(texts)]
        scores = np.array([[result["scores"][label] for label in labels] for result in results], np.float32)
        return Prediction(scores, np.array([[label in result["labels"] for label in labels] for result in results]))

    def harms(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """[texts, harms] scores. These verdicts are not kept, since there may be very many."""
        results = (verdict["results"] for verdict in self._classifier.stream(texts))
        merged = (each["labels"]["scores"] | each["spam"]["scores"] for each in results)
        return np.array([[scores[harm] for harm in HARMS] for scores in merged])

    def highest(self, labels: Sequence[str], texts: Sequence[str]) -> NDArray[np.float64]:
        """[texts] the highest score among some of the label model's labels."""
        return np.array([max(v["results"]["labels"]["scores"][x] for x in labels) for v in self.verdicts(texts)])
