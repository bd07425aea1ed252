"""The one graph optimiser that a fault needs."""

from collections.abc import Callable, Sequence

from ortmatrix.files import read_text
from ortmatrix.paths import MATRIX


def guilty_optimizer(is_cured_without: Callable[[tuple[str, ...]], bool]) -> str | None:
    """Halves the candidates. A name is returned only if switching off that one alone cures it."""
    lines = read_text(MATRIX / "optimizers.txt").splitlines()
    suspects: Sequence[str] = [line for line in lines if line and not line.startswith("#")]
    if not is_cured_without(tuple(suspects)):
        return None
    while len(suspects) > 1:
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        suspects = first if is_cured_without(tuple(first)) else second
    return suspects[0] if is_cured_without(tuple(suspects)) else None
