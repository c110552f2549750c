"""Runs a stage of the encoder on ONNX Runtime."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper
from torch import Tensor

from textsift.models.encoder.network import Bert, Layer, Part
from textsift.models.encoder.onnx.graph import Graph
from textsift.models.encoder.onnx.pool import pool_of


class OnnxBert:
    """Runs part of a `Bert`, with a batch for each thread. That is much faster than all threads on each operator.

    The word table stays outside the graph, which would copy it.

        run = OnnxBert(network, Part.EARLY, int8=True, threads=2)
        first_states, second_states = run([first_ids, second_ids], [first_lengths, second_lengths])
    """

    def __init__(self, network: Bert, part: Part, int8: bool, threads: int) -> None:
        self._words, self._places = network.word_rows or network.words.weight.numpy(), network.places.weight.numpy()
        self._part, self._heads, self._threads = part, network.shape.heads, threads
        graph = Graph(int8)
        x = "inputs" if part.takes_states else graph.norm("inputs", network.norm)
        for layer in network.layers_of(part):
            assert isinstance(layer, Layer)
            x = graph.layer(x, layer)
        value = helper.make_tensor_value_info
        states: list[str | int] = ["tokens", network.shape.width]
        inputs = [
            value("inputs", TensorProto.FLOAT, states),
            value("padded", TensorProto.INT64, ["texts", "heads", "longest"]),
            value("mask", TensorProto.FLOAT, ["texts", 1, "longest", "longest"]),
            value("real", TensorProto.INT64, ["tokens", "heads"]),
        ]
        self._session = graph.session(inputs, value(x, TensorProto.FLOAT, states))

    def __call__(self, tokens: Iterable[Tensor], lengths: Iterable[Tensor]) -> list[Tensor]:
        jobs = [partial(self._run, batch) for batch in map(self._inputs, tokens, lengths)]
        return pool_of(self._threads).run(jobs)

    def _inputs(self, inputs: Tensor, lengths: Tensor) -> dict[str, Any]:
        counts, heads = lengths.numpy(), np.arange(self._heads)
        longest = counts.max()
        real = np.arange(longest) < counts[:, None]  # [texts, longest]
        texts, places = real.nonzero()
        tokens = ((counts.cumsum() - counts)[:, None] + np.arange(longest)) * real
        given = inputs.numpy()
        return {
            "inputs": given if self._part.takes_states else self._words[given] + self._places[places],
            "padded": tokens[:, None] * len(heads) + heads[:, None],
            "mask": np.where(real, np.float32(0), np.float32(-np.inf))[:, None, None].repeat(longest, 2),
            "real": (texts[:, None] * len(heads) + heads) * longest + places[:, None],
        }

    def _run(self, inputs: dict[str, Any]) -> Tensor:
        # The softmax gives masked and unlikely tokens denormal numbers, which cost an Intel processor a fifth of its
        # time here. The setting is each thread's own.
        torch.set_flush_denormal(True)
        try:
            return torch.from_numpy(self._session.run(None, inputs)[0])
        finally:
            torch.set_flush_denormal(False)
