"""Matrices on standard output, and the exit code that they add up to."""

from collections.abc import Sequence
from pathlib import Path

from ortmatrix.reports.junit import render_junit
from ortmatrix.reports.markdown import render_markdown
from ortmatrix.reports.terminal import render_terminal
from ortmatrix.results.matrix import Matrix
from ortmatrix.results.storage import to_json


def print_matrices(results: Sequence[tuple[Matrix, Path]], output_format: str) -> int:
    """Each matrix comes with its report folder."""
    matrices = [matrix for matrix, _ in results]
    if output_format == "junit":
        print(render_junit(matrices))
    elif output_format == "json":
        print("\n".join(map(to_json, matrices)))
    elif output_format == "markdown":
        print("\n\n".join(map(render_markdown, matrices)))
    else:
        print("\n\n\n".join(render_terminal(m, str(at / "matrix.html")) for m, at in results))
    codes = {matrix.exit_code for matrix in matrices}
    return 1 if 1 in codes else max(codes)
