"""This machine's OS and CPU, and its limits on cores and memory."""

import math
import os
import platform
import re
import sys
from functools import cache
from pathlib import Path

from ortmatrix.evidence.measurement import Host
from ortmatrix.workspace.files import digest_of

_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_PROBE_BYTES = 300_000_000
# A runtime holds the weights as read, and again as packed for its kernels.
_COPIES_OF_WEIGHTS = 2.5
_MEMORY_SHARE_FOR_PROBES, _MIN_MEMORY_LIMIT = 0.9, 4_000_000_000
_ARCH_NAMES = {"amd64": "x86_64", "aarch64": "arm64", "i686": "x86", "i386": "x86"}


def arch_name(machine: str) -> str:
    return _ARCH_NAMES.get(machine.lower(), machine.lower())


@cache
def this_host() -> Host:
    system = {"linux": "Linux", "darwin": "macOS", "win32": "Windows"}.get(sys.platform)
    libc = " ".join(platform.libc_ver()) if sys.platform == "linux" else ""
    return Host(
        os=system or sys.platform,
        arch=arch_name(platform.machine()),
        release=f"{platform.release()} {libc}".strip(),
        cpu=_cpu_fact("model name") or platform.processor(),
    )


def machine_digest() -> str:
    """Hash what can change a result: OS, CPU features, and whether threads can run in parallel."""
    return digest_of(this_host(), _cpu_fact("flags"), _cpu_fact("Features"), usable_cores() > 1)


@cache
def _cpu_fact(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)$", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1] if found else ""


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _numbers(*paths: Path) -> list[int]:
    return [int(word) for path in paths for word in _read(path).split() if word.isdigit()]


def _control_groups(root: Path, membership: Path, controller: str) -> list[Path]:
    """Return this process's control group and those above it; any of them can set a limit.

    cgroup v2 has one tree, whose controller is "". v1 has a tree for each controller.
    """
    lines = (line.split(":", 2) for line in _read(membership).splitlines())
    own = next((path for _, names, path in lines if controller in names.split(",")), "")
    below = Path(own.lstrip("/"))
    return [root / controller / folder for folder in (below, *below.parents)]


def usable_cores(root: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [_numbers(group / "cpu.max") for group in _control_groups(root, membership, "")]
    quotas += [
        _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _control_groups(root, membership, "cpu")
    ]
    return min([cores] + [math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2])


def usable_memory(root: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    import psutil

    files = [group / "memory.max" for group in _control_groups(root, membership, "")]
    files += [g / "memory.limit_in_bytes" for g in _control_groups(root, membership, "memory")]
    return min([int(psutil.virtual_memory().available), *_numbers(*files)])


def default_jobs(model_bytes: int, root: Path = _CGROUP) -> int:
    each = _PROBE_BYTES + _COPIES_OF_WEIGHTS * model_bytes
    return max(1, min(usable_cores(root), int(usable_memory(root) / each)))


def default_memory_limit(model_bytes: int, jobs: int, root: Path = _CGROUP) -> int:
    """Return a probe's share of the memory, or more if its model needs it and it is free."""
    free = _MEMORY_SHARE_FOR_PROBES * usable_memory(root)
    return int(min(free, max(free / jobs, _MIN_MEMORY_LIMIT + _COPIES_OF_WEIGHTS * model_bytes)))
