"""The memory and cores that this process may use, within a container's or a scheduler's limits."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from jaxinfo.errors import DataError

_ALWAYS_FINE = 2**28
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(numbers: float, what: str, advice: str) -> None:
    """Raise unless this many float64 numbers, and a working copy of them, fit in memory."""
    size = 8 * numbers
    if size > _ALWAYS_FINE and 2 * size > (free := free_memory()):
        raise DataError(
            f"{what} would take {size / 1e9:,.1f} GB, and as much again to work on, but "
            f"{free / 1e9:,.1f} GB of memory is free. {advice}"
        )


def free_memory() -> float:
    """The bytes left under the tightest limit: the machine's, a control group's or the job's."""
    process, rooms = psutil.Process(), [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        limit = _words(group, "memory.max", "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(group, "memory.stat")
            used = dict(zip(words[::2], words[1::2], strict=True))
            # Cached files count against the limit too, but give way when memory is needed.
            rooms.append(int(limit[0]) - int(used.get("anon") or used.get("total_rss", "0")))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        rooms.append(2**20 * megabytes - process.memory_info().rss)
    if psutil.LINUX and (space := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        rooms.append(space - process.memory_info().vms)
    return max(0, min(rooms))


@functools.cache
def cores() -> int:
    """The CPU cores that this process may keep busy."""
    counts = [os.process_cpu_count() or 1, int(os.environ.get("SLURM_CPUS_PER_TASK", 0))]
    for group in _control_groups("cpu"):
        quota = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0].isdigit():
            counts.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(filter(None, counts))


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control groups and of those above, in either version."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / folder for folder in (own, *own.parents))


def _words(folder: Path, *names: str) -> list[str]:
    files = (folder / name for name in names)
    return [word for file in files if os.access(file, os.R_OK) for word in file.read_text().split()]
