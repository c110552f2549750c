"""One verdict of a topic, as `textsift review` shows it."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from textsift.decision.review import Review, Reviewed, ReviewedVerdict
from textsift.messages.dead_letters import Rejected
from textsift.messages.formats.plain import decode_json
from textsift.messages.records import Record


@dataclass(frozen=True)
class Case(Review):
    """A verdict with its post's text, and its place in the topic."""

    record: Record

    @classmethod
    def of(cls, record: Record, models: Mapping[str, Reviewed]) -> "Case | None":
        """None unless the record is a verdict with a text, and with a result of one of those models."""
        try:
            verdict = ReviewedVerdict.model_validate(decode_json(record))
        except (Rejected, ValidationError):
            return None
        present = verdict.read_by(models)
        return cls(verdict, present, record) if present and verdict.text.strip() else None

    @property
    def certainty(self) -> float:
        """From 0 to 1: the least lead that a model's answer has over another that it could have given."""
        leads = []
        for name, model in self.models.items():
            scores = sorted(self.verdict.results[name]["scores"].values(), reverse=True)
            leads += [abs(2 * score - 1) for score in scores] if model.many else [scores[0] - sum(scores[1:2])]
        return min(leads)
