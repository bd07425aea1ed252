"""A matrix for readers on other machines, to whom the sender's folders mean nothing."""

from pathlib import Path

from ortmatrix.results.matrix import Matrix
from ortmatrix.results.texts import with_texts_changed, without_folders


def for_others(matrix: Matrix) -> Matrix:
    typed = [matrix.model.path, *(row.id for row in matrix.runtimes)]
    typed += [target.name for target in matrix.targets]
    for how in matrix.measurements:
        typed += [*how.run_flags, *how.command.split()]
    paths = (Path(word.strip("'\"").rpartition("=")[2]) for word in typed)
    return with_texts_changed(matrix, without_folders(p.parent for p in paths if p.is_absolute()))
