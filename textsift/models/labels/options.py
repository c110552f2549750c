"""The label model's settings, and the paper's values for them."""

from typing import Literal

from pydantic import Field

from textsift.models.continued.probe import ProbeOptions
from textsift.models.continued.specialist import SpecialistsOption
from textsift.models.labels.attention import Placement
from textsift.models.labels.passages import MOST_TOKENS
from textsift.models.labels.search import NEGLIGIBLE
from textsift.models.model import Options


class LabelsOptions(Options):
    reader: Literal["pretrained", "transformer", "gru"] = Field(
        "pretrained",
        description="What encodes the text: the pretrained encoder, or a Transformer or GRU trained from scratch",
    )
    width: int = Field(192, ge=2, description="The width of the word vectors and of every layer")
    heads: int = Field(
        6, ge=0, description="Attention heads; 0 takes the paper's 10 for long texts and 5 for short ones"
    )
    layers: int = Field(2, ge=1, description="The layers of the decoder, and of a reader that is trained from scratch")
    positions: Placement = Field(
        "inside",
        description="Position encodings: sinusoids `inside` each attention, `learned` ones there, or sinusoids "
        "`outside`, added once to the input",
    )
    words: int = Field(
        0,
        ge=0,
        lt=MOST_TOKENS,
        description="The most words read by a reader that is trained from scratch; 0 takes 400 for long texts "
        "and 120 for short ones",
    )
    passage: int = Field(
        0, ge=0, description="The chunks that are read together; 0 takes as many as most training rows have"
    )
    sentences: bool | None = Field(
        None,
        description="Whether the sentences of a long text are also scored one by one; by default they are if the "
        "training rows are posts and some have no label",
    )
    fewest_sentences: int = Field(
        3, ge=2, description="The number of sentences from which those of a short text are scored one by one too"
    )
    chinese_shift: float = Field(
        0.0, description="Added to the logits of a short text with Chinese in it, for a model that is less sure there"
    )
    doubt: float = Field(0.0, ge=0, description="Taken from the logits of a sentence that is scored out of its context")
    length_penalty: float | None = Field(
        None,
        ge=0,
        description="Taken from the logits of a text's passages or sentences for each doubling of their number, since "
        "among many one will look harmful by chance; by default 0.3 where sentences are scored, and else 0",
    )
    ngrams: int = Field(
        100_000, ge=0, description="The most n-grams to keep for the linear model; 0 uses the decoder alone"
    )
    beam: int = Field(4, ge=1, description="The width of the beam search")
    floor: float = Field(
        0.01, ge=0, lt=1, description="The search does not continue a sequence whose probability is lower than this"
    )
    decision: Literal["thresholds", "sequence"] = Field(
        "thresholds",
        description="A text's labels are those that reach their `thresholds`, or those of the search's best `sequence`",
    )
    most_labels: int = Field(
        0, ge=0, description="The most labels in one sequence; 0 takes the most that any training row has"
    )
    at_least_one: bool | None = Field(
        None,
        description="Whether a text that reaches no threshold gets its best label; by default it does if every "
        "training row has a label",
    )
    epochs: int = Field(
        0, ge=0, description="Passes over the training rows; 0 takes about 2,400 steps, in 4 to 20 passes"
    )
    rate: float = Field(
        0.0, ge=0, description="Adam's learning rate; 0 takes 0.001, or 0.002 when training for more than 6 epochs"
    )
    schedule: Literal["cycle", "decay"] = Field(
        "cycle",
        description="The learning rate rises and then falls (`cycle`), or is multiplied by 0.9 after each epoch "
        "(`decay`)",
    )
    dropout: float | None = Field(
        None, ge=0, lt=1, description="The dropout rate; by default 0.1, or 0.2 when training for more than 6 epochs"
    )
    probe: ProbeOptions | None = Field(
        None, description="held by bundles of format 3 alone", exclude_if=lambda probe: probe is None
    )
    specialists: SpecialistsOption = ()
    when_absent = {"sentences": False, "fewest_sentences": 8, "length_penalty": 0.0, "ngrams": 0, "floor": NEGLIGIBLE}  # noqa: RUF012

    @property
    def reads_encoder(self) -> bool:
        return self.reader == "pretrained"


PAPER = {
    "reader": "transformer",
    "width": 300,
    "heads": 0,
    "ngrams": 0,
    "floor": NEGLIGIBLE,
    "decision": "sequence",
    "epochs": 20,
    "rate": 3e-4,
    "schedule": "decay",
    "dropout": 0.1,
}
