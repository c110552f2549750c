"""Where the models run, and how much of a GPU's memory one process may take."""

import logging
import re

import torch
from torch import Tensor

from textsift.errors import UsageError
from textsift.models.gpu.self_check import first_line

log = logging.getLogger(__name__)

_CONTEXT_MB = 700  # allowed for what the driver holds for each process, outside torch's count
_LEAST_MB = 512
_DRIVERS = {"12": 525, "13": 580}  # the oldest NVIDIA driver for each major version of CUDA


def choose_device(name: str = "auto", process: int = 0) -> torch.device:
    """`auto` is the first GPU that works, or else the CPU. `cuda:all` deals the GPUs out by the number `process`.

    >>> choose_device("cpu")
    device(type='cpu')
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+|:all)?", name):
        raise UsageError(f"the device {name!r} is not known; use auto, cpu, cuda, cuda:N or cuda:all")
    if name == "auto":
        device = _first_that_works()
    else:
        device = torch.device("cpu") if name == "cpu" else _named_gpu(name, process)
    if device.type == "cpu":
        log.info("device: cpu, %d threads", torch.get_num_threads())
    else:
        log.info("device: %s, %s", device, torch.cuda.get_device_name(device))
    return device


def _first_that_works() -> torch.device:
    for index in _visible():
        if not (fault := _missing_kernels(index) or _failure(index)):
            return torch.device("cuda", index)
        log.warning("passing over cuda:%d: %s", index, fault)
    return torch.device("cpu")


def _named_gpu(name: str, process: int) -> torch.device:
    if name == "cuda:all":
        indices = _supported() or [0]
        index = indices[process % len(indices)]
    else:
        index = torch.device(name).index or 0
    if index not in _visible():
        raise UsageError(f"the device {name} is not available: torch sees {len(_visible())} GPUs{_driver_advice()}")
    if fault := _missing_kernels(index) or _failure(index):
        raise UsageError(f"the device cuda:{index} is not available: {fault}")
    return torch.device("cuda", index)


def _visible() -> range:
    # The count alone comes from NVIDIA's management library, which also lists cards that CUDA cannot start.
    return range(torch.cuda.device_count() if torch.cuda.is_available() else 0)


def _supported() -> list[int]:
    return [index for index in _visible() if not _missing_kernels(index)]


def _driver_advice() -> str:
    if _visible():
        return ""
    if not (cuda := torch.version.cuda):
        return "; this build of torch has no CUDA"
    driver = _DRIVERS.get(cuda.partition(".")[0])
    return f"; it is built for CUDA {cuda}" + (f", which needs NVIDIA's driver {driver} or later" if driver else "")


def _missing_kernels(index: int) -> str | None:
    """Asking this takes none of the card's memory.

    Code built for `sm_80` runs on the cards 8.x from 8.0 on, and code for `compute_80` on any card from 8.0 on.
    """
    major, minor = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    fits = ((int(a), int(b)) <= (major, minor) and (form == "compute" or int(a) == major) for form, a, b in built)
    if not built or any(fits):
        return None
    return (
        f"the {torch.cuda.get_device_name(index)} has compute capability {major}.{minor}, and this torch has kernels "
        f"only for {', '.join(f'{a}.{b}' for _, a, b in built)}; install a build of torch that supports it"
    )


def _failure(index: int) -> str | None:
    try:
        ones = torch.ones(8, 8, device=torch.device("cuda", index))
        (ones @ ones).cpu()
    except RuntimeError as error:
        return f"it cannot multiply two matrices: {first_line(error)}"
    return None


def processes_on(name: str, process: int, processes: int) -> int:
    """How many of a host's `processes` share the GPU that `choose_device` gives to the one numbered `process`."""
    cards = len(_supported()) if name == "cuda:all" else 1
    return len(range(process % cards, processes, cards))


def limit_memory(device: torch.device, megabytes: int | None, sharing: int = 1) -> int | None:
    """Bounds what torch may hold on a GPU, so that one process's cache cannot starve the others. Returns the bound.

    With no `megabytes`, the `sharing` processes get equal parts of the card, and a lone one gets no bound.
    """
    if device.type != "cuda" or (megabytes is None and sharing == 1):
        return None
    total = torch.cuda.get_device_properties(device).total_memory / 1e6
    if megabytes is None:
        megabytes = int(total / sharing) - _CONTEXT_MB
        if megabytes < _LEAST_MB:
            most = max(int(total / (_LEAST_MB + _CONTEXT_MB)), 1)
            raise UsageError(f"{device} has {total:,.0f} MB, too little for {sharing} processes; run at most {most}")
    torch.cuda.set_per_process_memory_fraction(min(megabytes / total, 1.0), device)
    log.info("this process may hold %d MB of the %d MB on %s", megabytes, total, device)
    return megabytes


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Onto the device without waiting for its queue, so that the host works on while the device does."""
    return tensor.to(device, non_blocking=device.type == "cuda")
