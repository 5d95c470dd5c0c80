"""What a campaign will cost, said before it starts, and a refusal if it cannot fit."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from slhlab._progress import duration
from slhlab.errors import ToolError

INTERPRETER_BYTES = 300_000_000  # Python with numpy, scipy and matplotlib loaded


@dataclass(frozen=True)
class Estimate:
    """`seconds` is None where the speed is not known beforehand."""

    seconds: float | None
    memory_bytes: int
    disk_bytes: int

    def __str__(self) -> str:
        time = [] if self.seconds is None else [duration(self.seconds)]
        return ", ".join([*time, f"{size(self.memory_bytes)} of memory", f"{size(self.disk_bytes)} of disk"])

    def check(self, out: Path) -> None:
        """Raise ToolError unless this machine has the memory, and the disk that holds `out` the space."""
        memory = available_memory()
        if self.memory_bytes > memory:
            raise ToolError(
                f"this run needs about {size(self.memory_bytes)} of memory, but {size(memory)} is available: "
                "use fewer workers or a shorter window"
            )
        out = out.absolute()
        free = shutil.disk_usage(next(path for path in (out, *out.parents) if path.exists())).free
        if self.disk_bytes > free:
            raise ToolError(
                f"this run needs about {size(self.disk_bytes)} of disk space at {out}, "
                f"but {size(free)} is free"
            )


def available_memory() -> int:
    """The least of the machine's memory, what Linux says is available, and a container's limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError, ValueError, IndexError):
        limits.append(1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def size(n_bytes: float) -> str:
    for unit, scale in (("PB", 1e15), ("TB", 1e12), ("GB", 1e9)):
        if n_bytes >= scale:
            return f"{n_bytes / scale:,.1f} {unit}"
    return f"{max(1, round(n_bytes / 1e6))} MB"
