"""A runtime's message, cut down to what a reader needs."""

import re

from ortmatrix.wording import clip

_GIST_CHARACTERS = 240
_CLUTTER = (
    r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
    r"(Can't create a session|failed to call OrtRun\(\))\.?( ERROR_CODE: \d+, ERROR_MESSAGE:)?",
    r"Load model from .*? failed:",
    r"Failed to load model with error:",
    r"Exception during (initialization|loading):",
    # A source file and line, then the C++ signature of the function, if one follows.
    r"\S+\.(?:cc|cpp|h):\d+ (?:(?:[\w:<>&*,~ ]*::[\w<>~]+|operator\(\))\(.*?\)(?: const)? )?",
    r"\[with [^\]]*\]",
    r"^.*? was false\.(?=\s*\S)",
    r"This is an invalid model\.",
    r"0x[0-9a-f]{6,}",
)


def gist(message: str) -> str:
    """The message without its paths, signatures and addresses."""
    text = " ".join(message.split())
    text = text.rpartition("Status Message:")[2]
    for clutter in _CLUTTER:
        text = re.sub(clutter, " ", text[:5000])
    return clip(" ".join(text.split()).rstrip("."), _GIST_CHARACTERS) or "it gave no reason"
