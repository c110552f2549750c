"""A verdict before a moderator, and the feedback that each answer stands for, in the console and in the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from textsift.decision.self_harm import is_sign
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


class ReviewedVerdict(BaseModel):
    """As much of a verdict as a review needs."""

    id: Any
    action: str
    text: str = ""
    links: list[str] | None = None
    because: list[dict[str, Any]] = []
    results: dict[str, Result]

    def read_by(self, models: Mapping[str, Reviewed]) -> dict[str, Reviewed]:
        """Those of the models that scored this post."""
        return {name: model for name, model in models.items() if name in self.results and self.results[name]["scores"]}


@dataclass(frozen=True)
class Review:
    """
    >>> result = {"labels": ["spam"], "scores": {"spam": 0.7, "ham": 0.3}, "model": "3f2a91c0"}
    >>> verdict = ReviewedVerdict(id="p7", action="review", text="Your parcel is here", results={"spam": result})
    >>> review = Review(verdict, {"spam": Reviewed(["ham", "spam"], many=False)})
    >>> review.feedback(review.harmless(), "r1")
    [{'id': 'r1-spam', 'model': 'spam', 'text': 'Your parcel is here', 'post': 'p7', 'label': 'ham'}]
    """

    verdict: ReviewedVerdict
    models: Mapping[str, Reviewed]  # those that read this post

    def given(self, name: str) -> list[str]:
        """The model's labels. One that decided the action counts, even under the model's own threshold."""
        result = self.verdict.results[name]
        causes = (cause for cause in self.verdict.because if cause.get("model") == name and not is_sign(cause))
        decided = [str(cause.get("label")) for cause in causes]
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

    def decided(self, action: str, labels: Sequence[str]) -> Answer:
        """What an action says to each model, where `labels` are all that apply. A new one goes to a label model.

        Blocking a post says that it is harmless to no model, unless that model's label was replaced by another's.
        """
        known = {label for model in self.models.values() for label in model.labels}
        taker = next((name for name, model in self.models.items() if model.many), None)
        answer = self.harmless()
        if action == "block":
            answer = {name: none for name, none in answer.items() if labels and self.given(name) != none}
        for name, model in self.models.items():
            if own := [label for label in labels if label in model.labels or (name == taker and label not in known)]:
                answer[name] = own if model.many else own[:1]
        return answer

    def feedback(self, answer: Answer, id: str) -> list[dict[str, Any]]:
        """A message for each model of the answer."""
        verdict = self.verdict
        about = {"text": verdict.text, "post": verdict.id} | ({} if verdict.links is None else {"links": verdict.links})
        return [
            {"id": f"{id}-{name}", "model": name, **about}
            | ({"labels": labels} if self.models[name].many else {"label": labels[0]})
            for name, labels in answer.items()
        ]
