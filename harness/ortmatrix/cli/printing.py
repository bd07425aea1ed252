"""The results of a scan on standard output."""

from pathlib import Path

from ortmatrix.cli.guard import complain
from ortmatrix.reports.folder import report_path
from ortmatrix.reports.formats.junit import render_junit
from ortmatrix.reports.formats.markdown import render_markdown
from ortmatrix.reports.formats.overview import overview_as_markdown, overview_for_terminal
from ortmatrix.reports.formats.terminal import render_terminal
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.reports.outline.overview import Entry, Overview


def print_overview(overview: Overview, output_format: str, *, verbose: bool) -> int:
    """Print the results, and return the exit code that they add up to."""
    results = [
        (entry.matrix, overview.scope_of(entry)) for entry in overview.entries if entry.matrix
    ]
    errors = {entry.name: entry.error for entry in overview.entries if entry.error}
    are_several = len(overview.entries) > 1
    for error in errors.values():
        complain(error)
    if output_format == "junit":
        print(render_junit([matrix for matrix, _ in results], errors))
    elif output_format == "json":
        for matrix, _ in results:
            print(to_json(matrix))
    elif output_format == "markdown":
        parts = [render_markdown(matrix, scope) for matrix, scope in results]
        summary = [overview_as_markdown(overview)] if are_several else []
        print("\n\n".join(summary + parts))
    else:
        parts = [overview_for_terminal(overview, verbose=verbose)] if are_several else []
        parts += [
            render_terminal(entry.matrix, overview.scope_of(entry), entry.page, verbose=verbose)
            for entry in overview.entries
            if entry.matrix and (entry.is_printed(verbose=verbose) or not are_several)
        ]
        print("\n\n\n".join(parts))
    return overview.exit_code


def overview_of(matrix: Matrix, folder: Path) -> Overview:
    """Make the overview of a job that has one result."""
    page = report_path(folder, "matrix.html")
    return Overview([Entry(Path(matrix.model.name), page, matrix)], {}, page)
