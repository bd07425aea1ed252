"""The order of releases, PyPI's and npm's alike."""

import re
from functools import cache

from packaging.version import InvalidVersion, Version


@cache
def release_order(version: str) -> Version:
    """Return the key that sorts releases. Text that is no version sorts first."""
    # npm's dated builds, such as 1.22.0-dev.20250409-89f8206ba4, are not PEP 440.
    if dated := re.fullmatch(r"(\d+\.\d+\.\d+)-[a-zA-Z]\D*(\d*).*", version):
        return Version(f"{dated[1]}.dev{dated[2] or 0}")
    try:
        return Version(Version(version).public)
    except InvalidVersion:
        return Version("0")


def needs_numpy_1(version: str) -> bool:
    """Whether a Python release crashes with NumPy 2. Only 1.18.1 declares that."""
    return minor_of(version) < (1, 19)


def needs_executable_stack(version: str) -> bool:
    """Whether a Linux wheel asks for one. glibc 2.41 and later refuse that, unless told not to."""
    return minor_of(version) < (1, 17)


EXECUTABLE_STACK = "glibc.rtld.execstack=2"


def minor_of(version: str) -> tuple[int, int]:
    order = release_order(version)
    return order.major, order.minor
