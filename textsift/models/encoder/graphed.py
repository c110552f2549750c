"""The encoder as CUDA graphs, for small batches, where launching its kernels takes longer than running them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from textsift.models.encoder.network import Bert, Part, places_of
from textsift.models.gpu.graphs import GraphPool

SIZES = (64, 128, 256, 512, 1024)  # in tokens


class GraphedBert:
    """Called as `Bert` is. A graph has fixed shapes, so a batch is one padded row, with a mask between its texts.

    states = GraphedBert(network, Part.EARLY)(ids, lengths)  # a batch too large for any graph goes to the network
    """

    def __init__(self, network: Bert, part: Part) -> None:
        self._network, self._part = network, part
        weight = network.norm.weight
        pool, self._graphs = GraphPool(weight.device), {}
        for size in reversed(SIZES):  # the largest first, so that the others fit in the memory that it frees
            layout = torch.zeros(2, size, dtype=torch.long, device=weight.device)
            inputs = weight.new_zeros(size, len(weight)) if part.takes_states else torch.zeros_like(layout[0])
            self._graphs[size] = pool.graphed(self._one_row, inputs, layout)

    def _one_row(self, inputs: Tensor, layout: Tensor) -> Tensor:
        """`layout` is [2, size]: each token's place in its text, and its text from 1 on. Padding is all 0."""
        places, owners = layout.unbind()
        mask = (owners[:, None] == owners)[None, None]

        def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
            return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)[0].transpose(0, 1)

        return self._network.run(inputs, places, attend, self._part)

    def __call__(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        size = next((size for size in SIZES if size >= len(inputs)), None)
        if size is None:
            return self._network(inputs, lengths, self._part)
        spare, owners = size - len(inputs), torch.repeat_interleave(lengths) + 1
        layout = F.pad(torch.stack([places_of(lengths), owners]), (0, spare))
        return self._graphs[size](F.pad(inputs, (0, 0) * (inputs.dim() - 1) + (0, spare)), layout)[: len(inputs)]
