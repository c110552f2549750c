"""A process's memory, on Linux."""

import re
from pathlib import Path


def resident_megabytes(pid: int | str = "self", peak: bool = False) -> float:
    found = re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6
