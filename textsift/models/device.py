"""Where the models run."""

import logging
import re

import torch
from torch import Tensor

from textsift.errors import UsageError

log = logging.getLogger(__name__)


def choose_device(name: str = "auto") -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UsageError(f"the device {name!r} is not known; use auto, cpu, cuda or cuda:N")
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cpu":
        log.info("device: cpu, %d threads", torch.get_num_threads())
    elif (device.index or 0) < torch.cuda.device_count():
        log.info("device: %s, %s, half precision", device, torch.cuda.get_device_name(device))
    else:
        raise UsageError(f"the device {name} is not available: torch sees {torch.cuda.device_count()} GPUs")
    return device


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Onto the device without waiting for its queue, so that the host works on while the device does."""
    return tensor.to(device, non_blocking=device.type == "cuda")
