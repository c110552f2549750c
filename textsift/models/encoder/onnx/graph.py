"""The encoder's layers as an ONNX graph, in float32 or with 8-bit weights.

ONNX Runtime picks the kernel for the 8-bit products by the processor: AMX, VNNI or plain AVX2. With AMX they take
less than half of the time, so the graph is arranged to make as few other passes over the activations as it can.
"""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import nn

from textsift.models.encoder.network import Layer

_GELU_FLOOR = -0.17  # GELU is never less


@cache
def _share_one_arena() -> None:
    """Otherwise each session keeps as much memory as all its threads ever needed at once."""
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, onnxruntime.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the program that uses this library has one already
        onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))


def parts_of(linear: nn.Linear) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Its [inputs, outputs] matrix, and its bias."""
    return linear.weight.numpy().T, linear.bias.numpy()


class Graph:
    """Builds the network as ONNX nodes. Activations are [tokens, width]."""

    def __init__(self, int8: bool) -> None:
        self._int8 = int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._zero_points: dict[int, str] = {}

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

    def products(self, x: str, *weights: NDArray[np.float32], floor: float | None = None) -> list[str]:
        """x times each matrix. `floor` is a bound under x, if it has one."""
        if not self._int8:
            return [self.add("MatMul", x, weight) for weight in weights]
        # Each token gets a scale of its own. One for the batch would make a text's scores depend on its neighbours.
        if floor is None:
            levels, zero = 127, 128
            reach = self.add("ReduceMax", self.add("Abs", x), axes=[-1])
        else:  # x is hardly ever negative, so nearly all levels can go to the other side
            levels, zero = 239, 16
            reach = self.add("Max", self.add("ReduceMax", x, axes=[-1]), np.float32(-floor * levels / zero))
        scales = self.add("Mul", reach, np.float32(1 / levels))
        flat = self.add("Reshape", scales, [-1])
        if zero not in self._zero_points:
            self._zero_points[zero] = self.add("Expand", np.uint8(zero), self.add("Shape", flat))
        small = self.add("QuantizeLinear", x, flat, self._zero_points[zero], axis=0)
        results = []
        for weight in weights:
            # Seven bits, as without VNNI the processor's sums of two 8-bit products would overflow.
            steps = (np.abs(weight).max(0) / 63).clip(1e-12)
            rounded = (weight / steps).round().astype(np.int8)
            results.append(self.fused("MatMulIntegerToFloat", small, rounded, scales, steps, np.uint8(zero)))
        return results

    def norm(self, x: str, norm: nn.LayerNorm, extra_bias: Any = 0.0) -> str:
        return self.add("LayerNormalization", x, norm.weight, norm.bias.numpy() + extra_bias, epsilon=norm.eps)

    def attention(self, x: str, layer: Layer) -> str:
        """Only this sees padding. One gather both pads a head's rows and puts them in the order of the products."""
        (weight, bias), (mix, mix_bias) = parts_of(layer.qkv), parts_of(layer.mix)
        size = len(mix) // layer.heads
        # The keys' bias would raise all of a query's scores alike, and the values' passes through to the output.
        query_bias, _, value_bias = np.split(bias, 3)
        q, k, v = self.products(x, *np.split(weight, 3, 1))
        q, k, v = (
            self.add("Gather", self.add("Reshape", part, [-1, size]), "padded")
            for part in (self.add("Add", q, query_bias), k, v)
        )
        scores = self.add("Add", self.fused("FusedMatMul", q, k, transB=1, alpha=size**-0.5), "mask")
        mixed = self.add("Reshape", self.add("MatMul", self.add("Softmax", scores), v), [-1, size])
        (out,) = self.products(self.add("Reshape", self.add("Gather", mixed, "real"), [-1, len(mix)]), mix)
        return self.add("Add", out, mix_bias + value_bias @ mix)

    def layer(self, x: str, layer: Layer) -> str:
        (up, up_bias), (down, down_bias) = parts_of(layer.up), parts_of(layer.down)
        # The first norm adds the bias that the residual sum will need, for free, and the inner bias takes it out again.
        x = self.norm(self.add("Add", self.attention(x, layer), x), layer.mix_norm, down_bias)
        # GELU by tanh is twice as fast as the exact one, and its error of 0.0005 is lost in the rounding to 8 bits.
        gelu = "FastGelu" if self._int8 else "BiasGelu"
        inner = self.fused(gelu, *self.products(x, up), up_bias - down_bias @ up)
        return self.norm(self.add("Add", *self.products(inner, down, floor=_GELU_FLOOR), x), layer.down_norm)

    def session(self, inputs: list[Any], output: Any) -> Any:
        """One that runs in its caller's thread."""
        body = helper.make_graph(self.nodes, "graph", inputs, [output], self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        _share_one_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        # It would fuse the attention and the norms, whose fused kernels are slower on short texts than these parts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # it keeps a plan for every shape
        options.enable_mem_reuse = False  # a buffer that is freed at once is still in the cache when it is next taken
        model = helper.make_model(body, opset_imports=opsets, ir_version=8).SerializeToString()
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
