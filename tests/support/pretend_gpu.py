"""A stand-in for a GPU, so that the CUDA path's logic runs on a CPU. It says nothing of the kernels or of speed.

Its tensors are CPU tensors that claim to be on `cuda`. As real ones do, they refuse to meet CPU tensors or numpy. It
notes every operation that would make the host wait for the device.
"""

from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch.nn.attention import varlen
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from textsift.models.encoder import graphs

CUDA = torch.device("cuda", 0)
READS = {"cpu", "tolist", "item", "nonzero", "__bool__", "__int__", "__float__"}


def is_remote(value):
    return getattr(value, "_remote", False)


def marked(result, remote=True):
    for leaf in tree_leaves(result):
        if isinstance(leaf, torch.Tensor):
            leaf._remote = remote
    return result


def is_cuda(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = []
        self.replays = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if name == "__get__" and is_remote(args[0]) and func.__self__.__name__ in ("device", "is_cuda"):
            return CUDA if func.__self__.__name__ == "device" else True
        if name == "__set__" and func.__self__.__name__ == "data":  # as Module.to moves a parameter
            marked(args[0], is_remote(args[1]))
            return func(*args)
        if name in ("_parse_to", "_has_compatible_shallow_copy_type"):
            return func(*args, **kwargs)
        if name == "grad":
            return tuple(map(marked, func(*args, **kwargs), map(is_remote, args[1])))
        leaves = tree_leaves((args, kwargs))
        remote = any(map(is_remote, leaves))
        if name == "to" or any(map(is_cuda, leaves)):
            return self._placed(func, args, kwargs, leaves)
        if not remote:
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in READS:
            self.waits.append(name)
        if name == "cpu":
            return args[0].clone()
        if any(isinstance(x, torch.Tensor) and x.dim() and not is_remote(x) for x in leaves):
            indexing = name in ("__getitem__", "__setitem__") and is_remote(args[0])
            if not (indexing or name == "copy_"):
                raise RuntimeError(f"{name}: expected all tensors to be on the same device")
            if not kwargs.get("non_blocking"):
                self.waits.append("upload")
        return marked(func(*args, **kwargs))

    def _placed(self, func, args, kwargs, leaves):
        moving = func.__name__ == "to"
        target = torch._C._nn._parse_to(*args[1:], **kwargs) if moving else (CUDA, None, func is not torch.tensor)
        was_remote = moving and is_remote(args[0])
        remote = is_cuda(target[0]) or (moving and any(map(is_remote, leaves[1:]))) or (was_remote and not target[0])
        if remote != was_remote and not (remote and target[2]):
            self.waits.append("upload" if remote else "cpu")
        local_args, local_kwargs = tree_map(lambda x: "cpu" if is_cuda(x) else x, (args, kwargs))
        result = func(*local_args, **local_kwargs)
        return marked(result.clone() if moving and remote != was_remote else result, remote)

    def record(self, work, device):
        """As a graph does, it reads and writes the same tensors each time, and must not wait while it is recorded."""
        waits, result = len(self.waits), work()
        assert len(self.waits) == waits

        def replay():
            self.replays += 1
            result.copy_(work())

        return replay, result


def attention_by_bounds(q, k, v, bounds, key_bounds, longest, longest_key):
    """What the variable-length kernel is documented to do."""
    assert is_remote(bounds) and bounds.dtype == torch.int32 and q.dtype == torch.float16
    owners = torch.bucketize(torch.arange(len(q), device=CUDA), bounds, right=True)
    q, k, v = (x.transpose(0, 1) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, attn_mask=owners[:, None] == owners).transpose(0, 1)


@contextmanager
def pretend_gpu(monkeypatch, capability=9):
    gpu = PretendGpu()
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (capability, 0))
    monkeypatch.setattr(varlen, "varlen_attn", attention_by_bounds)
    monkeypatch.setattr(graphs, "record", gpu.record)
    with gpu:
        yield gpu
