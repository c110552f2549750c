"""One linear layer on ONNX Runtime."""

from functools import partial

import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from textsift.models.encoder.onnx.graph import Graph, parts_of


class OnnxLinear(nn.Module):
    """Stands in for a trained linear layer on a CPU. On AMD's processors it is twice as fast as torch's.

    >>> linear, x = nn.Linear(4, 2).requires_grad_(False), torch.randn(3, 4)
    >>> torch.allclose(OnnxLinear(linear)(x), linear(x), atol=1e-6)
    True
    """

    def __init__(self, linear: nn.Module) -> None:
        super().__init__()
        assert isinstance(linear, nn.Linear)
        self.weight, self.bias = linear.weight, linear.bias  # so that it is stored alike
        graph, value = Graph(int8=False), partial(helper.make_tensor_value_info, elem_type=TensorProto.FLOAT)
        output = value(graph.add("Gemm", "x", *parts_of(linear)), shape=["rows", linear.out_features])
        self._session = graph.session([value("x", shape=["rows", linear.in_features])], output)

    def forward(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {"x": x.numpy()})[0])
