"""Windows' job objects, which stand in for process groups and for the reaper.

A job holds a child and all that it starts, even once the child itself has ended. Windows kills
them when the job's handle closes, and so also when the harness dies, however it dies.
"""

import ctypes
import subprocess
import sys
from ctypes import wintypes

assert sys.platform == "win32"

# A child starts suspended until it is in its job, or its first subprocesses would escape the job.
CREATE_SUSPENDED = 0x4
_EXTENDED_LIMITS = 9
# A program may ask to leave its job, as it may leave a process group.
_KILL_ON_CLOSE, _BREAKAWAY_OK = 0x2000, 0x800
_SET_QUOTA, _TERMINATE = 0x100, 0x1

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE
_jobs: dict[int, wintypes.HANDLE] = {}


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priorities", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def enclose(process: "subprocess.Popen[bytes]") -> None:
    """Put a child that was created suspended in a job of its own, and let it start."""
    import psutil

    limits = _ExtendedLimits(_BasicLimits(flags=_KILL_ON_CLOSE | _BREAKAWAY_OK))
    try:
        job = _jobs[process.pid] = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        size = ctypes.sizeof(limits)
        _checked(_kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), size))
        rights = _SET_QUOTA | _TERMINATE
        child = wintypes.HANDLE(_checked(_kernel.OpenProcess(rights, False, process.pid)))
        try:
            _checked(_kernel.AssignProcessToJobObject(job, child))
        finally:
            _kernel.CloseHandle(child)
        psutil.Process(process.pid).resume()
    except BaseException:
        process.kill()
        kill_family(process.pid)
        raise


def kill_family(pid: int) -> None:
    """Kill a child's job: the child and all its descendants."""
    if job := _jobs.pop(pid, None):
        _kernel.TerminateJobObject(job, 1)  # Closing alone would give them the exit code 0.
        _kernel.CloseHandle(job)


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
