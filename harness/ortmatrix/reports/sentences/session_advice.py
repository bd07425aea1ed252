"""How to apply a session option, in the user's code and in ortmatrix."""

from collections.abc import Mapping

from ortmatrix.evidence.deployment import Package
from ortmatrix.evidence.session import Setting, session_of
from ortmatrix.evidence.session_code import code_for


def session_code(settings: Mapping[str, Setting], package: Package) -> str:
    return "; ".join(code_for(key, value, package.ecosystem) for key, value in settings.items())


def session_advice(settings: Mapping[str, Setting], package: Package) -> str:
    flags = " ".join(session_of(settings).flags())
    return f"set `{session_code(settings, package)}` (in ortmatrix: `{flags}`)"
