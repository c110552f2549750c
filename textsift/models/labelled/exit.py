"""An early exit: a small network that answers for a model after the first layers, if a text is plainly harmless."""

from collections.abc import Mapping
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textsift.models.device import upload
from textsift.models.encoder.encoder import Packed
from textsift.models.labelled.anchors import Anchors

_ANCHORS = "anchors."
_OWN_FIELDS = ("centre", "spread", "vectors", "scores")  # of the anchors; the others are the model's


class Exit(nn.Module):
    """It has learned the whole model's logits for a piece of text, from its early states and its n-grams.

    It reads each token's strongest signs as well as the mean, so that a few bad words among many still show.

    >>> door = Exit(width=8, wording=3, labels=2)
    >>> door(Packed(torch.zeros(5, 8), torch.tensor([2, 3])), torch.zeros(2, 3)).shape
    torch.Size([2, 2])
    """

    limits: Tensor  # [labels] a piece with a logit that reaches one of these gets the whole encoder

    def __init__(self, width: int, wording: int, labels: int, signs: int = 96, hidden: int = 128) -> None:
        super().__init__()
        self.signs = nn.Linear(width, signs)
        self.hidden = nn.Linear(width + 2 * signs + wording + 1, hidden)
        self.output = nn.Linear(hidden, labels)
        self.register_buffer("limits", torch.full((labels,), -torch.inf))
        self.anchors: Anchors | None = None  # the model's, with their early vectors and the scores that are served

    def forward(self, states: Packed, wording: Tensor) -> Tensor:
        """[pieces, labels] logits. `wording` is what the model makes of each piece's n-grams."""
        signs = Packed(self.signs(states.values.float()).relu(), states.lengths)
        length = upload(states.lengths.float().log()[:, None], wording.device)
        inputs = [states.means, signs.means, signs.pooled("max"), wording, length]
        return self.output(F.gelu(self.hidden(torch.cat(inputs, 1))))

    def in_doubt(self, logits: Tensor) -> list[int]:
        """The rows that must go on. One that is not a number does."""
        return (~(logits < self.limits).all(1)).cpu().nonzero()[:, 0].tolist()

    def stored(self) -> dict[str, Tensor]:
        own = {_ANCHORS + name: getattr(self.anchors, name) for name in _OWN_FIELDS} if self.anchors else {}
        weights = {name: tensor.half() for name, tensor in self.state_dict().items()}
        tensors = weights | {name: torch.tensor(array) for name, array in own.items()}
        return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}

    @classmethod
    def restored(cls, tensors: Mapping[str, Tensor], anchors: Anchors | None) -> "Exit":
        """`anchors` are the model's."""
        (signs, width), (hidden, inputs) = tensors["signs.weight"].shape, tensors["hidden.weight"].shape
        door = cls(width, inputs - width - 2 * signs - 1, len(tensors["limits"]), signs, hidden)
        door.load_state_dict({name: tensor for name, tensor in tensors.items() if not name.startswith(_ANCHORS)})
        if anchors:
            door.anchors = replace(anchors, **{name: tensors[_ANCHORS + name].numpy() for name in _OWN_FIELDS})
        return door
