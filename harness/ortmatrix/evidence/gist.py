"""A runtime's message, cut down to what a reader needs."""

import re

from ortmatrix.wording import clip

_GIST_CHARACTERS = 240
# The same in every message of its kind, or meant for onnxruntime's own developers.
_PADDING = re.compile(
    r"Load model from .*? failed:|This is an invalid model\."
    # A source file and line, then the C++ signature of the function, if one follows.
    r"|(?<![^\s:])[^\s:]+\.(?:cc|cpp|h):\d+ "
    r"(?:(?:[\w:<>&*,~ ]*::[\w<>~]+|operator\(\))\(.*?\)(?: const)? )?"
    r"|\[with [^\]]*\]"
    r"|ONNX Runtime only \*guarantees\* .*? opset versions\."
    r"|The operator schemas and or other .*? backward compatibility\."
    # Every input and output of a node that it has named already.
    r'| : \(".*?\) -> \(".*?\)(?= , Error)'
)
_LOG_LINE = re.compile(r"\[[WEF]:onnxruntime:.*?\] +(.*)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CLUTTER = (
    r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
    r"(Can't create a session|failed to call OrtRun\(\))\.?( ERROR_CODE: \d+, ERROR_MESSAGE:)?",
    r"Failed to load model with error:",
    r"Exception during (initialization|loading):",
    r"^.*? was false\.(?=\s*\S)",
    r"0x[0-9a-f]{6,}",
    r"- While (validating|calling) .*",
)


def without_padding(message: str) -> str:
    """Drop the boilerplate and source locations from a runtime's message."""
    return " ".join(_PADDING.sub(" ", " ".join(message.split())[:5000]).split())


def gist(message: str) -> str:
    """Return the message without its paths, signatures and addresses."""
    text = without_padding(message.rpartition("Status Message:")[2])
    for clutter in _CLUTTER:
        text = re.sub(clutter, " ", text)
    return clip(" ".join(text.split()).rstrip("."), _GIST_CHARACTERS) or "it gave no reason"


def warnings_in(log: str) -> list[str]:
    """Return the messages in onnxruntime's log, without times, colours and source locations."""
    return [clip(without_padding(text), 500) for text in _LOG_LINE.findall(_COLOUR.sub("", log))]
