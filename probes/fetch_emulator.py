"""Fetch user-mode QEMU and an aarch64 Python from conda-forge, with py-rattler.

    python fetch_emulator.py FOLDER PYTHON_VERSION

Each package is checked against the hash in the channel's index, and none of its scripts is run.
"""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import (
    BuildString,
    Gateway,
    GenericVirtualPackage,
    PackageName,
    Subdir,
    Version,
    VirtualPackage,
    install,
    solve,
)

CHANNEL = os.environ.get("ORTMATRIX_CONDA_CHANNEL") or "conda-forge"
# What the sysroot gives the guest. The solver cannot detect it from this machine.
GUEST_SYSTEM = {"__glibc": "2.28", "__linux": "5.10", "__unix": "0"}


async def fetch(folder: Path, python: str) -> None:
    downloads = folder / "downloads"
    guest_system = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in GUEST_SYSTEM.items()
    ]
    guest = [f"python={python}", "libstdcxx", "sysroot_linux-aarch64=2.28"]
    # QEMU 7 shows the guest this machine's /proc/cpuinfo, on which onnxruntime dies.
    host = ["qemu-execve-aarch64>=9"]
    for name, platform, specs, system in (
        ("host", Subdir.current(), host, VirtualPackage.detect()),
        ("guest", Subdir("linux-aarch64"), guest, guest_system),
    ):
        records = await solve(
            [CHANNEL],
            specs,
            gateway=Gateway(cache_dir=downloads / "index"),
            platforms=[platform, "noarch"],
            virtual_packages=system,
        )
        await install(
            records, folder / name, cache_dir=downloads, platform=platform, show_progress=False
        )
    shutil.rmtree(downloads)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(Path(sys.argv[1]), sys.argv[2]))
    except Exception as error:
        print(f"error: {error}", flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash an interpreter that shuts down in order.
