"""The spam filter's settings, and the paper's values for them."""

from typing import Literal

from pydantic import Field

from textsift.models.continued.specialist import SpecialistsOption
from textsift.models.model import Options
from textsift.models.text.normalise import Span
from textsift.models.text.pieces import FEWEST_SENTENCES, chunks, lines


class SpamOptions(Options):
    reading: Literal["chunks", "lines"] = Field(
        "chunks", description="`chunks` reads all of a text, and `lines` reads its first lines, as the paper does"
    )
    lines: int = Field(
        0, ge=0, description="How many lines `lines` reads (the paper's L); 0 takes the mean of the training rows"
    )
    ngrams: int = Field(300_000, ge=0, description="The most n-grams to keep; 0 keeps none")
    layers: int = Field(2, ge=2, le=4, description="The number of sigmoid hidden layers")
    width: int = Field(
        12, ge=0, description="The units in each hidden layer; 0 takes √(inputs + outputs) + `spare`, as the paper does"
    )
    spare: int = Field(5, ge=0, le=10, description="The constant in that formula (the paper's c)")
    loss: Literal["cross-entropy", "mse"] = Field(
        "cross-entropy", description="The training loss: cross-entropy or mean squared error"
    )
    epochs: int = Field(6, ge=1, description="Passes over the training rows; a small file gets more, up to 600 steps")
    rate: float = Field(0.004, gt=0, description="Adam's learning rate")
    dropout: float = Field(0.5, ge=0, lt=1, description="The dropout rate of the inputs")
    doubt: float | None = Field(
        None,
        ge=0,
        description="The penalty on the spam logit of each part of a text; by default it is fitted on the held-out ham",
    )
    chinese_shift: float = Field(
        0.0, description="Added to the spam logit of a text with Chinese in it, for a model that is less sure there"
    )
    fewest_sentences: int = Field(
        FEWEST_SENTENCES, ge=2, description="The number of sentences from which those of a short text are scored too"
    )
    reread: int = Field(
        0,
        ge=0,
        description="How many of a suspicious text's sentences, or pairs of them, the encoder reads again alone",
    )
    window: bool = Field(
        False,
        description="Whether a long text's most suspicious run of words is scored too, wherever it begins and ends",
    )
    specialists: SpecialistsOption = ()
    part_specialists: SpecialistsOption = ()
    when_absent = {"doubt": 3.0}  # noqa: RUF012

    def cut(self, text: str) -> list[Span]:
        return lines(text)[: self.lines] if self.reading == "lines" else chunks(text)


PAPER = {"reading": "lines", "ngrams": 0, "width": 0, "loss": "mse", "epochs": 40, "rate": 0.002, "dropout": 0.1}
