"""`--session KEY=VALUE` and the table `session`, checked."""

import os
from collections.abc import Mapping

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.session import Session, Setting, session_of
from ortmatrix.wording import did_you_mean, listing

_LEVELS = ("all", "extended", "basic", "off")
_CHOICES = {"optimization": _LEVELS, "execution_mode": ("sequential", "parallel")}
_THREADS = ("threads", "inter_op_threads")
_SWITCHES = ("mem_reuse", "mem_pattern", "cpu_mem_arena")
KEYS = (*_CHOICES, *_THREADS, "disabled_optimizers", *_SWITCHES, "custom_ops")
_MOST_THREADS = 1024


def flattened(table: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """Join nested keys with dots: TOML reads an unquoted dotted name as nested tables."""
    flat: dict[str, object] = {}
    for key, value in table.items():
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat


def parse_session(given: Mapping[str, object]) -> Session:
    return session_of({key: _setting(key, value) for key, value in flattened(given).items()})


def _setting(key: str, value: object) -> Setting:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()

    def refusal(wanted: str) -> OrtmatrixError:
        return OrtmatrixError(f"The session option {key} cannot be '{text}'.", f"Give {wanted}.")

    if key in _CHOICES:
        if text.lower() not in _CHOICES[key]:
            raise refusal(f"one of {listing(_CHOICES[key])}")
        return text.lower()
    if key in _THREADS:
        if not text.isdecimal() or int(text) > _MOST_THREADS:
            raise refusal(f"a number from 1 to {_MOST_THREADS}, or 0 for one a core")
        return int(text)
    if key in _SWITCHES:
        if text.lower() not in ("true", "false"):
            raise refusal("true or false")
        return text.lower() == "true"
    if key == "disabled_optimizers":
        if not (names := sorted(text.replace(",", " ").split())):
            raise refusal("names, with commas between")
        return ",".join(names)
    if key == "custom_ops":
        return os.path.expanduser(text)
    if "." in key:
        return str(int(value)) if isinstance(value, bool) else text
    raise OrtmatrixError(
        f"Unknown session option '{key}'.",
        f"{did_you_mean(key, KEYS)}The options are {listing(KEYS, len(KEYS))}, and config entries, "
        "whose names have a dot.",
    )
