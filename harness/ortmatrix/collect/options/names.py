"""--dim, --shape and --limit must each name something that some model of the scan has."""

from collections.abc import Iterable, Sequence

from ortmatrix.collect.options.limits import require_fitting
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.wording import did_you_mean, listing


def require_named(
    models: Sequence[ModelFacts], dims: Iterable[str], shapes: Iterable[str], limits: Iterable[str]
) -> None:
    require_fitting(limits, [one for model in models for one in model.outputs])
    inputs = [value for model in models for value in model.inputs]
    axes = sorted({dim for value in inputs for dim in value.dims or () if isinstance(dim, str)})
    names = sorted({value.name for value in inputs})
    for name in (name for name in dims if name not in axes):
        raise OrtmatrixError(
            f"--dim names '{name}', which is not an axis of any input.",
            f"{did_you_mean(name, axes)}The named axes are: {listing(axes, 20) or 'none'}. "
            "For others, use --shape NAME=1,3,48,192.",
        )
    for name in (name for name in shapes if name not in names):
        raise OrtmatrixError(
            f"--shape names '{name}', which is not an input.",
            f"{did_you_mean(name, names)}The inputs are: {listing(names, 20) or 'none'}.",
        )
