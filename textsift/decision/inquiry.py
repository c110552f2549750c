"""The console asks the workers which words of a post spoke for its labels. Neither record holds any of the post."""

from contextlib import suppress

from pydantic import BaseModel, NonNegativeInt

from textsift.messages.records import Partition, Record

Spans = dict[str, list[tuple[int, int]]]  # by label, where each word starts and ends, in code points


class Asked(BaseModel):
    """What is asked of one model."""

    version: str  # that gave the verdict
    labels: list[str]


class Inquiry(BaseModel):
    """A question, which comes back with its `spans` as the answer."""

    group: str
    topic: str
    partition: NonNegativeInt
    offset: NonNegativeInt
    length: int  # of the text as the console read it, so that no other text's words are marked in it
    models: dict[str, Asked]
    spans: Spans | None = None

    @property
    def place(self) -> tuple[Partition, int]:
        return Partition(self.topic, self.partition), self.offset

    @classmethod
    def read(cls, record: Record, group: str) -> "Inquiry | None":
        """None for a record that is none, or another group's."""
        with suppress(ValueError):
            if (inquiry := cls.model_validate_json(record.value or b"")).group == group:
                return inquiry
        return None
