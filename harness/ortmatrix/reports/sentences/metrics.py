"""An output's metrics in words."""

from ortmatrix.evidence.rules import AT_LEAST, metric_of
from ortmatrix.wording import percent

MEANINGS = {
    "l2": "the size of the difference, as a share of the output's size",
    "abs": "the largest difference in one value",
    "cosine": "the lowest cosine similarity of any vector, by default along the last axis",
    "top1": "the share of positions at which the same class scores highest",
}


def metric_name(key: str) -> str:
    return key.replace("@", " along axis ")


def limit_text(metric: str, limit: float) -> str:
    return f"{100 * limit:g}%" if metric == "l2" else f"{limit:g}"


def figure_text(metric: str, value: float) -> str:
    """Format a figure, with enough digits to tell one that is nearly 1 from 1."""
    if metric == "l2":
        return percent(value)
    is_nearly_one = metric_of(metric) in AT_LEAST and value > 0.99
    return f"{value:.6g}" if is_nearly_one else f"{value:.3g}"
