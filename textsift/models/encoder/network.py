"""A BERT that reads packed tokens: the texts of a batch end to end, with no padding."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textsift.models.device import upload
from textsift.models.encoder.word_rows import WordRows

# Queries, keys and values, each [tokens, heads, head width], to their attention output of the same shape.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]

# Stored bundles read the states after so many layers, so these may not change without a new format.
EARLY_LAYERS, MIDDLE_LAYERS = 2, 4


class Part(Enum):
    """Some of a network's layers."""

    WHOLE = (0, None)
    EARLY = (0, EARLY_LAYERS)
    MIDDLE = (EARLY_LAYERS, MIDDLE_LAYERS)
    LATE = (MIDDLE_LAYERS, None)

    @property
    def takes_states(self) -> bool:
        """From the part before it. Otherwise it takes token ids."""
        return self.value[0] > 0


STAGES = (Part.EARLY, Part.MIDDLE, Part.LATE)  # in the order in which they run


@dataclass(frozen=True)
class Shape:
    """The sizes of a BERT. `inner` is the width of its feed-forward layers, and `epsilon` is for its norms."""

    vocabulary: int
    positions: int
    width: int
    heads: int
    inner: int
    layers: int
    epsilon: float


class Layer(nn.Module):
    """One Transformer layer: self-attention and a feed-forward network, each with a residual and a layer norm."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.mix = nn.Linear(shape.width, shape.width)
        self.mix_norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.up = nn.Linear(shape.width, shape.inner)
        self.down = nn.Linear(shape.inner, shape.width)
        self.down_norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor, attend: Attend) -> Tensor:
        q, k, v = self.qkv(x).view(len(x), 3, self.heads, -1).unbind(1)
        x = self.mix_norm(x + self.dropout(self.mix(attend(q, k, v).flatten(1))))
        return self.down_norm(x + self.dropout(self.down(F.gelu(self.up(x)))))


class Bert(nn.Module):
    """The encoder's network. `pretrained.read_pretrained` gives one with real weights.

    >>> network = Bert(Shape(vocabulary=50, positions=16, width=8, heads=2, inner=16, layers=1, epsilon=1e-12))
    >>> network(torch.tensor([0, 7, 2, 0, 2]), lengths=torch.tensor([3, 2])).shape
    torch.Size([5, 8])
    """

    packed_attention = False  # whether it may use the kernel that needs no padding, while it is in half precision
    word_rows: WordRows | None = None  # the same as `words`, where a file that never changes has them

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.words = nn.Embedding(shape.vocabulary, shape.width)
        self.places = nn.Embedding(shape.positions, shape.width)  # includes the first segment's embedding
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))

    def embed(self, ids: Tensor, places: Tensor) -> Tensor:
        return self.norm(self.words(ids) + self.places(places))

    def layers_of(self, part: Part) -> list[nn.Module]:
        return list(self.layers)[slice(*part.value)]

    def run(self, inputs: Tensor, places: Tensor, attend: Attend, part: Part) -> Tensor:
        x = inputs if part.takes_states else self.embed(inputs, places)
        for layer in self.layers_of(part):
            x = layer(x, attend)
        return x

    def forward(self, inputs: Tensor, lengths: Tensor, part: Part = Part.WHOLE) -> Tensor:
        """[tokens] ids and [texts] lengths, both on the CPU, to [tokens, width] states on the network's device."""
        weight = self.norm.weight
        if self.packed_attention and weight.dtype == torch.float16:
            attend = variable_length_attention(lengths, weight.device)
        else:
            attend = padded_attention(lengths, weight.device)
        return self.run(upload(inputs, weight.device), upload(places_of(lengths), weight.device), attend, part)


def places_of(lengths: Tensor) -> Tensor:
    """[tokens] each one's place in its row."""
    return torch.arange(int(lengths.sum())) - (lengths.cumsum(0) - lengths).repeat_interleave(lengths)


def padding(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For packed rows of these lengths: [rows, longest] indices that pad them, and a mask of the real ones."""
    places = torch.arange(int(lengths.max()))
    mask = places < lengths[:, None]
    return ((lengths.cumsum(0) - lengths)[:, None] + places) * mask, mask


def padded_attention(lengths: Tensor, device: torch.device) -> Attend:
    """Pads for the attention alone, which costs little when the texts of a batch have similar lengths."""
    index, mask = padding(lengths)
    index, mask, real = (upload(part, device) for part in (index, mask, mask.flatten().nonzero()[:, 0]))

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = (x.index_select(0, index.flatten()).unflatten(0, index.shape).transpose(1, 2) for x in (q, k, v))
        out = F.scaled_dot_product_attention(q, k, v, attn_mask=mask[:, None, None])
        return out.transpose(1, 2).flatten(0, 1).index_select(0, real)

    return attend


def why_not_packed(network: Bert) -> str | None:
    """What keeps a network on a GPU from `variable_length_attention`, if anything does."""
    weight, size = network.norm.weight, network.shape.width // network.shape.heads
    if weight.dtype != torch.float16:
        return "it needs half precision"
    if torch.cuda.get_device_capability(weight.device)[0] < 8:
        return "it needs a GPU of the Ampere generation or later"
    if size % 8 or size > 256:
        return f"it needs heads whose width is a multiple of 8, up to 256, and the encoder's are {size} wide"
    return None


def variable_length_attention(lengths: Tensor, device: torch.device) -> Attend:
    """Flash attention over the packed tokens as they are."""
    from torch.nn.attention import varlen

    bounds = upload(F.pad(lengths.cumsum(0), (1, 0)).int(), device)
    longest = int(lengths.max())

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out = varlen.varlen_attn(q, k, v, bounds, bounds, longest, longest)
        assert isinstance(out, Tensor)
        return out

    return attend
