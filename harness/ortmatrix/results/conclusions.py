"""Everything in a matrix that follows from its rows."""

from dataclasses import replace
from itertools import groupby

from ortmatrix.results.gate import judge_target
from ortmatrix.results.matrix import Matrix, Pin, RuntimeResult
from ortmatrix.results.pins import release_order, requirement, specifier
from ortmatrix.results.remedies import with_remedy


def conclude(matrix: Matrix) -> Matrix:
    """Order the rows, and work out the remedies, the pins and the targets."""

    def advised(row: RuntimeResult) -> RuntimeResult:
        return replace(row, findings=tuple(with_remedy(f, row, matrix) for f in row.findings))

    rows = sorted(
        map(advised, matrix.runtimes),
        key=lambda row: (matrix.series_of(row), release_order(row.version), row.id),
    )
    pins = [
        Pin(package=name, provider=provider, platform=on, requirement=requirement(name, series))
        for (name, provider, on), series in groupby(rows, matrix.series_of)
    ]
    matrix = replace(
        matrix,
        runtimes=tuple(rows),
        pins=tuple(pins),
        supported=specifier(row for row in rows if row.package == "onnxruntime"),
    )
    return replace(matrix, targets=tuple(judge_target(t, matrix) for t in matrix.targets))
