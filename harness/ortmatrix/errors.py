"""Errors that reach the user as a cause and a remedy."""

import errno
from collections.abc import Mapping, Sequence

from ortmatrix.wording import did_you_mean, listing


class OrtmatrixError(Exception):
    """Unusable input or surroundings. `problem` names the cause, and `remedy` what to do."""

    exit_code = 2

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem} {remedy}".strip())
        self.problem = problem
        self.remedy = remedy


class UnsafeWeightsError(OrtmatrixError):
    """A model asks for a file outside its own folder."""


class UnavailableError(OrtmatrixError):
    """A runtime cannot be measured on this machine, which says nothing about the model."""

    exit_code = 3


class ProviderUnavailableError(UnavailableError):
    def __init__(self, provider: str, why: str, remedy: str) -> None:
        super().__init__(f"{provider} is not available: {why}.", remedy)
        self.provider = provider


class OptionUnavailableError(UnavailableError):
    def __init__(self, why: str) -> None:
        problem = f"It cannot take this session: {why}."
        super().__init__(problem, "Scan it without that option, as its deployment would run it.")


def from_os_error(error: OSError) -> OrtmatrixError:
    place = f" ({error.filename})" if error.filename else ""
    if error.errno == errno.EFBIG:
        return OrtmatrixError(
            f"A file to be written{place} is larger than this system allows.",
            "Raise the limit on file size (`ulimit -f`), or write to another file system.",
        )
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return OrtmatrixError(
            f"There is no space left on the disk{place}.",
            "Free some, for one with `ortmatrix cache prune`, or move ORTMATRIX_CACHE or the "
            "output to another disk.",
        )
    return OrtmatrixError(
        f"{error.strerror or error}{place}.",
        "Check the path and its permissions, or name another.",
    )


def refuse_unknown_keys(given: object, known: Sequence[str], place: str) -> None:
    for key in given if isinstance(given, Mapping) else ():
        if key not in known:
            raise OrtmatrixError(
                f"{place} has an unknown key, '{key}'.",
                f"{did_you_mean(key, known)}The keys there are {listing(known, len(known))}.",
            )
