"""The same network on ONNX Runtime, which is faster on a CPU, and faster again with 8-bit weights."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from textsift.models.encoder.network import Bert, Layer, padding, places_of

_GELU_FLOOR = -0.17


class _Graph:
    def __init__(self, int8: bool) -> None:
        self._int8 = int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, op: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Inputs are names, or arrays. Returns the output's name."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        result = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [result], domain=domain, **attributes))
        return result

    def fused(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.add(op, *inputs, domain="com.microsoft", **attributes)

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := f"c{len(self.constants)}"))
        return name

    def product(self, x: str, linear: nn.Linear, floor: float | None = None) -> tuple[str, Any]:
        """Also returns the bias, for the next operator to add. `floor` is a bound under x, if it has one."""
        weight, bias = linear.weight.numpy().T, linear.bias.numpy()
        if not self._int8:
            return self.add("MatMul", x, weight), bias
        # Seven bits, as without VNNI the processor's sums of two 8-bit products would overflow.
        steps = (np.abs(weight).max(0) / 63).clip(1e-12)
        rounded = (weight / steps).round().astype(np.int8)
        # Each token gets a scale of its own. One for the batch would make a text's scores depend on its neighbours.
        if floor is None:
            reach = self.add(
                "Max", self.add("ReduceMax", x, axes=[-1]), self.add("Neg", self.add("ReduceMin", x, axes=[-1]))
            )
            levels, zero = 127, np.uint8(128)
        else:  # x is hardly ever negative, so nearly all levels can go to the other side
            levels, zero = 239, np.uint8(16)
            reach = self.add("Max", self.add("ReduceMax", x, axes=[-1]), np.float32(-floor * levels / int(zero)))
        scales = self.add("Div", self.add("Max", reach, np.float32(1e-6)), np.float32(levels))
        flat = self.add("Reshape", scales, [-1])
        small = self.add("QuantizeLinear", x, flat, self.add("Expand", zero, self.add("Shape", flat)), axis=0)
        sums = self.fused("MatMulIntegerToFloat", small, rounded, np.float32(1), steps, zero)
        return self.add("Mul", sums, scales), bias

    def residual(self, x: str, product: tuple[str, Any], norm: nn.LayerNorm) -> str:
        total = self.add("Add", self.add("Add", *product), x)
        return self.add("LayerNormalization", total, norm.weight, norm.bias, epsilon=norm.eps)

    def attention(self, x: str, layer: Layer) -> str:
        """Only this sees padding. One gather both pads a head's rows and puts them in the order of the products."""
        width = layer.mix.in_features
        size = width // layer.heads
        rows = self.add("Reshape", self.add("Add", *self.product(x, layer.qkv)), [-1, size])
        q, k, v = (self.add("Gather", rows, index) for index in "qkv")
        scores = self.add("Add", self.fused("FusedMatMul", q, k, transB=1, alpha=size**-0.5), "mask")
        mixed = self.add("Reshape", self.add("MatMul", self.add("Softmax", scores), v), [-1, size])
        return self.add("Reshape", self.add("Gather", mixed, "real"), [-1, width])

    def layer(self, x: str, layer: Layer) -> str:
        """x is [tokens, width]."""
        x = self.residual(x, self.product(self.attention(x, layer), layer.mix), layer.mix_norm)
        inner = self.fused("BiasGelu", *self.product(x, layer.up))
        return self.residual(x, self.product(inner, layer.down, _GELU_FLOOR), layer.down_norm)


class OnnxBert:
    """Gives each thread a batch of its own, which is much faster than all threads on each small operator.

    The word table stays in torch, mapped from its file, so that the processes of a host share it.
    """

    def __init__(self, network: Bert, int8: bool, threads: int) -> None:
        self._network, self._threads = network, threads
        graph, x = _Graph(int8), "x"
        for layer in network.layers:
            assert isinstance(layer, Layer)
            x = graph.layer(x, layer)
        value = helper.make_tensor_value_info
        states: list[str | int] = ["tokens", network.shape.width]
        inputs = [
            value("x", TensorProto.FLOAT, states),
            *(value(index, TensorProto.INT64, ["texts", "heads", "longest"]) for index in "qkv"),
            value("mask", TensorProto.FLOAT, ["texts", 1, 1, "longest"]),
            value("real", TensorProto.INT64, ["tokens", "heads"]),
        ]
        body = helper.make_graph(graph.nodes, "bert", inputs, [value(x, TensorProto.FLOAT, states)], graph.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # It would fuse the attention and the norms, whose fused kernels are slower on short texts than these parts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # it keeps a plan for every shape
        model = helper.make_model(body, opset_imports=opsets, ir_version=8).SerializeToString()
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, ids: Iterable[Tensor], lengths: Iterable[Tensor]) -> list[Tensor]:
        inputs = map(self._inputs, ids, lengths)
        if self._threads == 1 or not threading.main_thread().is_alive():  # a pool takes no work after that has ended
            return list(map(self._run, inputs))
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(self._run, inputs))

    def _inputs(self, ids: Tensor, lengths: Tensor) -> dict[str, Any]:
        index, mask = padding(lengths)
        heads = self._network.shape.heads
        queries = index[:, None] * 3 * heads + torch.arange(heads)[:, None]
        inputs = {
            "x": self._network.embed(ids, places_of(lengths)),
            **{name: queries + i * heads for i, name in enumerate("qkv")},
            "mask": torch.where(mask, 0.0, -torch.inf)[:, None, None],
            "real": torch.arange(queries.numel()).view(queries.shape).transpose(1, 2)[mask],
        }
        return {name: tensor.numpy() for name, tensor in inputs.items()}

    def _run(self, inputs: dict[str, Any]) -> Tensor:
        return torch.from_numpy(self._session.run(None, inputs)[0])
