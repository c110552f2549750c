"""The Transformer that writes a text's labels one after another.

Its vocabulary is the labels and one more entry, which as an input starts the sequence and as an output ends it.
"""

import torch
from torch import Tensor, nn

from textsift.models.labels.attention import Attention, FeedForward, Positions

# Both are lists of tensors, so that a search can pick their rows without knowing what they hold.
Memory = list[Tensor]  # each [texts, ...]: the mask of real tokens, then keys and values for each layer
Past = list[Tensor]  # each [texts, beams, ...]: keys and values of the labels so far, for each layer


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.own = Attention(width, heads, dropout)
        self.cross = Attention(width, heads, dropout)
        self.feed = FeedForward(width, dropout)


class Decoder(nn.Module):
    def __init__(
        self, labels: int, width: int, heads: int, layers: int, dropout: float, places: Positions, steps: Positions
    ) -> None:
        super().__init__()
        self.places = places  # of tokens
        self.steps = steps  # of labels
        self.embed = nn.Embedding(labels + 1, width)
        self.layers = nn.ModuleList(Layer(width, heads, dropout) for _ in range(layers))
        self.out = nn.Linear(width, labels + 1)

    def _layers(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def remember(self, states: Tensor, mask: Tensor) -> Memory:
        """From [texts, tokens, width] states, what every step needs of the text."""
        return self._memory(self.places.in_attention(states), states, mask, None)

    def remember_packed(self, states: Tensor, places: Tensor, index: Tensor, mask: Tensor) -> Memory:
        """The same from [tokens, width] states, with no work spent on padding."""
        return self._memory(self.places.in_packed_attention(states, places), states, mask, index)

    def _memory(self, placed: Tensor, states: Tensor, mask: Tensor, index: Tensor | None) -> Memory:
        pairs = (layer.cross.keys_and_values(placed, states, index) for layer in self._layers())
        return [mask[:, None, None], *(x for pair in pairs for x in pair)]

    def forward(self, sequences: Tensor, memory: Memory, watched: list[Tensor] | None = None) -> Tensor:
        """[texts, steps] inputs to [texts, steps, labels + 1] logits. `watched` collects the cross-attention."""
        x = self.steps.at_input(self.embed(sequences))
        earlier = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).tril()
        for i, layer in enumerate(self._layers()):
            placed = self.steps.in_attention(x)
            x = layer.own(x, placed, *layer.own.keys_and_values(placed, x), earlier)
            placed = self.steps.in_attention(x)
            keys, values = memory[1 + 2 * i : 3 + 2 * i]
            if watched is not None:
                watched.append(layer.cross.weights(placed, keys, memory[0]))
            x = layer.feed(layer.cross(x, placed, keys, values, memory[0]))
        return self.out(x)

    def step(self, last: Tensor, index: int, memory: Memory, past: Past) -> tuple[Tensor, Past]:
        """One step of `forward` for [texts, beams] inputs, reusing the keys and values of the earlier steps."""
        shape = last.shape
        x = self.steps.at_input(self.embed(last.reshape(-1, 1)), index)  # [texts * beams, 1, width]
        present = []
        for i, layer in enumerate(self._layers()):
            placed = self.steps.in_attention(x, index)
            own = list(layer.own.keys_and_values(placed, x))
            if past:
                own = [torch.cat([old.flatten(0, 1), new], 2) for old, new in zip(past[2 * i :], own, strict=False)]
            present += [part.unflatten(0, shape) for part in own]
            x = layer.own(x, placed, *own, None)
            # A text's beams act as its queries, so its keys and values are never copied for each beam.
            placed = self.steps.in_attention(x, index).view(*shape, -1)
            x = layer.feed(layer.cross(x.view(*shape, -1), placed, *memory[1 + 2 * i : 3 + 2 * i], memory[0]))
            x = x.view(-1, 1, x.shape[-1])
        return self.out(x).view(*shape, -1), present
