"""Early exits: small networks that answer for a model before the last layers, if a text is plainly harmless."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textsift.models.device import upload
from textsift.models.encoder.encoder import Packed
from textsift.models.encoder.network import Part
from textsift.models.encoder.states import EncodeThrough
from textsift.models.labelled.anchors import Anchors

# The stage that each exit follows, and how the names of its stored tensors begin.
EXIT_STAGES = {Part.EARLY: "", Part.MIDDLE: "middle."}
_SHARPNESS = 2.0  # a label's risk grows by e to this power with each unit of its logit
_ANCHORS = "anchors."
_OWN_FIELDS = ("centre", "spread", "vectors", "scores")  # of the anchors; the others are the model's


class Exit(nn.Module):
    """It has learned the whole model's logits for a piece of text, from one stage's states and its n-grams.

    It reads each token's strongest signs as well as the mean, so that a few bad words among many still show.

    >>> door = Exit(width=8, wording=3, labels=2)
    >>> door(Packed(torch.zeros(5, 8), torch.tensor([2, 3])), torch.zeros(2, 3)).shape
    torch.Size([2, 2])
    """

    limits: Tensor  # [labels] a piece with a logit that reaches one of these goes on

    def __init__(self, width: int, wording: int, labels: int, signs: int = 96, hidden: int = 128) -> None:
        super().__init__()
        self.signs: nn.Module = nn.Linear(width, signs)
        self.hidden: nn.Module = nn.Linear(width + 2 * signs + wording + 1, hidden)
        self.output = nn.Linear(hidden, labels)
        self.register_buffer("limits", torch.full((labels,), -torch.inf))

    def forward(self, states: Packed, wording: Tensor) -> Tensor:
        """[pieces, labels] logits. `wording` is what the model makes of each piece's n-grams."""
        signs = Packed(self.signs(states.values.float()).relu_(), states.lengths)
        length = upload(states.lengths.float().log()[:, None], wording.device)
        inputs = [states.means, signs.means, signs.pooled("max"), wording, length]
        return self.output(F.gelu(self.hidden(torch.cat(inputs, 1))))

    def clears(self, logits: Tensor) -> Tensor:
        """[pieces] whether each may leave. The labels' risks add up, and a logit that is not a number never leaves."""
        return (_SHARPNESS * (logits - self.limits)).logsumexp(1) < 0

    @classmethod
    def restored(cls, tensors: Mapping[str, Tensor], prefix: str) -> "Exit":
        (signs, width), (hidden, inputs) = (tensors[f"{prefix}{layer}.weight"].shape for layer in ("signs", "hidden"))
        door = cls(width, inputs - width - 2 * signs - 1, len(tensors[f"{prefix}limits"]), signs, hidden)
        door.load_state_dict({name: tensors[prefix + name] for name in door.state_dict()})
        return door


class Exits(nn.Module):
    """A model's exits, for the first of `EXIT_STAGES` or for more. A piece leaves by the first that clears it.

    guesses = exits(["good morning", "you idiot"], states.encode, wording)
    staying(guesses)  # [1]
    """

    def __init__(self, doors: Sequence[Exit]) -> None:
        super().__init__()
        self.doors, self.labels = list(doors), len(doors[0].limits)
        for number, door in enumerate(doors):
            self.add_module(str(number), door)
        self.anchors: Anchors | None = None  # the model's, with their early vectors and the scores that are served

    def forward(
        self, pieces: Sequence[str], encode: EncodeThrough, wording: Tensor, penalties: Tensor | None = None
    ) -> Tensor:
        """[pieces, labels] the logits with which each leaves, less its `penalties`. They are infinite if it stays."""
        guesses = wording.new_full((len(pieces), self.labels), torch.inf)
        rows = list(range(len(pieces)))
        for stage, door in zip(EXIT_STAGES, self.doors, strict=False):
            index = upload(torch.tensor(rows), wording.device)
            logits = door(encode([pieces[row] for row in rows], stage), wording[index])
            logits = logits if penalties is None else logits - penalties[index]
            guesses[index] = logits.masked_fill(~door.clears(logits)[:, None], torch.inf)
            if not (rows := staying(guesses)):
                break
        return guesses

    def move_to_onnx(self) -> None:
        """Their products take much of the host's time. Call it on a CPU, when the weights are final."""
        from textsift.models.encoder.onnx.linear import OnnxLinear

        for door in self.doors:
            door.signs, door.hidden = OnnxLinear(door.signs), OnnxLinear(door.hidden)

    def stored(self) -> dict[str, Tensor]:
        own = {_ANCHORS + name: getattr(self.anchors, name) for name in _OWN_FIELDS} if self.anchors else {}
        tensors = {name: torch.tensor(array) for name, array in own.items()}
        for prefix, door in zip(EXIT_STAGES.values(), self.doors, strict=False):
            tensors |= {prefix + name: tensor.half() for name, tensor in door.state_dict().items()}
        return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}

    @classmethod
    def restored(cls, tensors: Mapping[str, Tensor], anchors: Anchors | None) -> "Exits":
        """`anchors` are the model's."""
        first, *later = EXIT_STAGES.values()
        prefixes = [first, *(prefix for prefix in later if f"{prefix}limits" in tensors)]
        exits = cls([Exit.restored(tensors, prefix) for prefix in prefixes])
        if anchors:
            exits.anchors = replace(anchors, **{name: tensors[_ANCHORS + name].numpy() for name in _OWN_FIELDS})
        return exits


def staying(guesses: Tensor) -> list[int]:
    """The rows that left by no exit."""
    return (guesses[:, 0] == torch.inf).cpu().nonzero()[:, 0].tolist()
