"""One verdict before a moderator, and the feedback that each answer stands for. It knows nothing of Kafka."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.plain import decode_json
from textsift.messages.records import Record
from textsift.models.results import Result

Answer = dict[str, list[str]]  # for some of the models, all the labels that apply


class Reviewed(NamedTuple):
    """A model whose results are under review.

    >>> Reviewed(["ham", "spam"], many=False).labels
    ['ham', 'spam']
    """

    labels: Sequence[str]
    many: bool  # whether a post can have any number of them
    open: bool = False  # whether feedback may name another


class _Verdict(BaseModel):
    id: Any
    action: str
    text: str = ""
    links: list[str] | None = None
    because: list[dict[str, Any]] = []
    results: dict[str, Result]


@dataclass(frozen=True)
class Case:
    """A verdict with its post's text.

    case = Case.of(record, {"spam": Reviewed(["ham", "spam"], many=False)})
    case.feedback(case.flipped("spam", "spam"), "r1")  # [{"id": "r1-spam", "model": "spam", "label": "spam", ...}]
    """

    record: Record
    verdict: _Verdict
    models: Mapping[str, Reviewed]  # those of them that read this post

    @classmethod
    def of(cls, record: Record, models: Mapping[str, Reviewed]) -> "Case | None":
        """None unless the record is a verdict with a text, and with a result of one of those models."""
        try:
            verdict = _Verdict.model_validate(decode_json(record))
        except (Rejected, ValidationError):
            return None
        scored = {name for name, result in verdict.results.items() if result["scores"]}
        present = {name: model for name, model in models.items() if name in scored}
        return cls(record, verdict, present) if present and verdict.text.strip() else None

    @property
    def certainty(self) -> float:
        """From 0 to 1: the least lead that a model's answer has over another that it could have given."""
        leads = []
        for name, model in self.models.items():
            scores = sorted(self.verdict.results[name]["scores"].values(), reverse=True)
            leads += [abs(2 * score - 1) for score in scores] if model.many else [scores[0] - sum(scores[1:2])]
        return min(leads)

    def given(self, name: str) -> list[str]:
        """The model's labels. One that decided the action counts, even under the model's own threshold."""
        result = self.verdict.results[name]
        decided = [str(cause.get("label")) for cause in self.verdict.because if cause.get("model") == name]
        labels = list(dict.fromkeys(decided + result["labels"]))
        return labels if self.models[name].many else (labels or list(result["scores"]))[:1]

    def confirmed(self) -> Answer:
        return {name: self.given(name) for name in self.models}

    def harmless(self) -> Answer:
        """A model that has no way to say so is left out."""
        able = {name: model for name, model in self.models.items() if model.many or "ham" in model.labels}
        return {name: [] if model.many else ["ham"] for name, model in able.items()}

    def flipped(self, name: str, label: str) -> Answer:
        """Gives the label, or for a label model that gave it, takes it away."""
        if not self.models[name].many:
            return {name: [label]}
        given = self.given(name)
        return {name: [other for other in given if other != label] if label in given else [*given, label]}

    def feedback(self, answer: Answer, id: str) -> list[dict[str, Any]]:
        """A message for each model of the answer."""
        verdict = self.verdict
        about = {"text": verdict.text, "post": verdict.id} | ({} if verdict.links is None else {"links": verdict.links})
        return [
            {"id": f"{id}-{name}", "model": name, **about}
            | ({"labels": labels} if self.models[name].many else {"label": labels[0]})
            for name, labels in answer.items()
        ]
