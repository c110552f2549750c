"""The one interface that every kind of model has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from textsift.models.batch import Batch, Floats
from textsift.models.device import upload
from textsift.models.encoder.encoder import Encoder
from textsift.models.gpu.self_check import SelfCheck
from textsift.models.kinds import KINDS
from textsift.models.labelled.anchors import Anchors
from textsift.models.labelled.exit import Exits, staying
from textsift.models.labelled.marks import Marks
from textsift.models.labelled.rulings import Standing
from textsift.models.results import Correction, Likeness
from textsift.models.text.ngrams import NgramCounter
from textsift.models.text.normalise import VERSION, Span
from textsift.models.text.pieces import chunks

Flags = NDArray[np.bool_]


class Options(BaseModel):
    """A model's settings, for its shape and its training. A bundle stores every one."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    # What a bundle means that does not name these options.
    when_absent: ClassVar[Mapping[str, object]] = {}

    @property
    def reads_encoder(self) -> bool:
        return True

    @property
    def reads_early(self) -> bool:
        """Whether it reads only the states after the encoder's early layers."""
        return False

    def cut(self, text: str) -> list[Span]:
        """The pieces of a normalised text that the model reads. There is always one."""
        return chunks(text) if self.reads_encoder else [(0, len(text))]


@dataclass(frozen=True)
class Prediction:
    scores: Floats  # [texts, labels] probabilities
    chosen: Flags  # [texts, labels]
    corrections: Mapping[int, Correction] = field(default_factory=dict)  # by row, where feedback changed the scores
    likeness: Mapping[int, Likeness] = field(default_factory=dict)  # by row, where that was feedback on other posts


class Model(nn.Module, ABC):
    """Built from its options, labels and vocabulary; its tensors then come from training or from a bundle."""

    kind: ClassVar[str]  # its key in `KINDS`
    options_type: ClassVar[type[Options]]
    exact: ClassVar[tuple[str, ...]] = ()  # large tensors that must not be stored in half precision
    waits_for_device: ClassVar[bool] = False  # whether `answer` does
    reads_tokens: ClassVar[bool] = False  # whether it needs the state of each token, or only each piece's mean
    reads_marks: ClassVar[bool] = False  # whether a post's `standing` plays a part in its result
    scale: Tensor
    shift: Tensor

    def __init__(self, options: Options, labels: Sequence[str], vocabulary: Sequence[str], width: int = 0) -> None:
        """`width` is that of the encoder's states, or 0 for a model that reads none."""
        super().__init__()
        self.options = options
        self.labels = list(labels)
        self.vocabulary = list(vocabulary)
        self.thresholds: dict[str, float] = {}
        self.text_version = VERSION  # of the text preparation that it was trained with
        self.anchors: Anchors | None = None  # for a model that takes corrections, if its bundle has them
        self.exits: Exits | None = None
        # Calibration: a logit becomes scale * logit + shift.
        self.register_buffer("scale", torch.ones(len(labels)))
        self.register_buffer("shift", torch.zeros(len(labels)))

    @property
    def device(self) -> torch.device:
        return self.scale.device

    @property
    def multi_label(self) -> bool:
        return KINDS[self.kind].multi_label

    @property
    def binary(self) -> bool:
        """Whether its one decision is spam or ham."""
        return False

    @property
    def units(self) -> int:
        """How many units it has that online learning adds and removes."""
        return 0

    @property
    def served_anchors(self) -> Anchors | None:
        """As corrections see them. With exits they compare early vectors, which every text has."""
        return self.exits.anchors if self.exits else self.anchors

    def served_vectors(self, batch: Batch) -> Tensor:
        """[texts, width] of the same kind."""
        return (batch.early() if self.exits else batch).vectors

    def stored(self) -> dict[str, Tensor]:
        """The tensors as a bundle holds them. The exits have a file of their own."""
        return {
            name: (t.half() if t.dtype == torch.float32 and t.numel() > 4096 and name not in self.exact else t)
            for name, t in ((name, t.cpu().contiguous()) for name, t in self.state_dict().items())
            if not name.startswith("exits.")
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.load_state_dict(tensors)

    def prepare_to_serve(self, self_check: SelfCheck) -> None:
        """Does once whatever makes every later batch faster. Call it when the weights and the device are final."""
        if self.exits and self.device.type == "cpu":
            self.exits.move_to_onnx()

    @abstractmethod
    def logits(self, batch: Batch) -> Tensor:
        """[texts, labels] before calibration."""

    @abstractmethod
    def attribute(self, batch: Batch, labels: Sequence[int], encoder: Encoder | None) -> list[Floats]:
        """For each text, how much each of its characters speaks for that text's entry of `labels`."""

    def calibrated(self, logits: Tensor) -> Tensor:
        return (logits * self.scale + self.shift).softmax(1)

    def probabilities(self, logits: Tensor) -> Floats:
        return self.calibrated(logits).cpu().numpy()

    def choose(self, scores: Floats) -> Flags:
        """The best label of each text, if it reaches its threshold."""
        best = np.arange(len(self.labels)) == scores.argmax(1)[:, None]
        return np.logical_and(best, self.reached(scores, default=0.0))

    def reached(self, scores: Floats, default: float) -> Flags:
        return scores >= np.array([self.thresholds.get(label, default) for label in self.labels], np.float32)

    @torch.no_grad()
    def answer(self, batch: Batch) -> Tensor:
        """All that `prediction` needs, still on the device, so that several models' can be copied back as one."""
        if not self.exits:
            return self.whole_answer(batch)
        guesses = self.guesses(batch)
        answer = self.early_answer(guesses)
        if rows := staying(guesses):
            answer[upload(torch.tensor(rows), self.device)] = self.whole_answer(batch.take(rows))
        return answer

    def whole_answer(self, batch: Batch) -> Tensor:
        return self.calibrated(self.logits(batch))

    def guesses(self, batch: Batch) -> Tensor:
        """[texts, the exits' labels] as `Exits` gives them. A long text stays, so that padding opens no exit."""
        assert self.exits
        guesses = torch.full((len(batch), self.exits.labels), torch.inf, device=self.device)
        if short := [row for row, spans in enumerate(batch.spans) if len(spans) == 1]:
            guesses[upload(torch.tensor(short), self.device)] = self.piece_guesses(batch.take(short))
        return guesses

    def piece_guesses(self, batch: Batch, penalties: Tensor | None = None) -> Tensor:
        """The same for each piece."""
        assert self.exits and batch.encode_through
        return self.exits(batch.pieces, batch.encode_through, self.wording(batch.pieces, batch.counter), penalties)

    def wording(self, pieces: Sequence[str], counter: NgramCounter | None = None) -> Tensor:
        """[pieces, any number] what it makes of their n-grams alone. A kind that can have exits defines this."""
        raise NotImplementedError

    def early_answer(self, logits: Tensor) -> Tensor:
        """The answer for an exit's logits. Likewise."""
        raise NotImplementedError

    def prediction(self, answer: Floats) -> Prediction:
        return Prediction(answer, self.choose(answer))

    def standing(self, marks: Marks) -> Standing:
        return Standing()

    def prediction_for(self, answer: Floats, standings: Sequence[Standing]) -> Prediction:
        """The prediction for posts with those standings."""
        return self.prediction(answer)

    def predict(self, batch: Batch) -> Prediction:
        return self.prediction(self.answer(batch).cpu().numpy())


def model_class(kind: str) -> type[Model]:
    """
    >>> model_class("labels").__name__
    'LabelsModel'
    """
    return resolve_name(KINDS[kind].model)
