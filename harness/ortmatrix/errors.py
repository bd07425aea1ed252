"""Errors that reach the user as a cause and a remedy."""

import errno


class OrtmatrixError(Exception):
    """Unusable input or surroundings. `problem` names the cause, and `remedy` what to do."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem} {remedy}".strip())
        self.problem = problem
        self.remedy = remedy


class UnsafeWeightsError(OrtmatrixError):
    """A model asks for a file outside its own folder."""


class UnavailableError(OrtmatrixError):
    """A runtime cannot be measured on this machine, which says nothing about the model."""


class ProviderUnavailableError(UnavailableError):
    def __init__(self, provider: str, why: str, remedy: str) -> None:
        super().__init__(f"{provider} is not available: {why}.", remedy)
        self.provider = provider


def from_os_error(error: OSError) -> OrtmatrixError:
    place = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OrtmatrixError(
            f"There is no space left on the disk{place}.",
            "Free some, for one with `ortmatrix cache prune`, or move ORTMATRIX_CACHE or the "
            "output to another disk.",
        )
    return OrtmatrixError(
        f"{error.strerror or error}{place}.",
        "Check the path and its permissions, or name another.",
    )
