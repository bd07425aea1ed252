"""`ortmatrix cache`."""

import argparse

from ortmatrix.errors import OrtmatrixError
from ortmatrix.reports.formats.layout import labelled, table, to_copy
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.wording import byte_size
from ortmatrix.workspace.cache import Cache
from ortmatrix.workspace.paths import cache_folder


def run(arguments: argparse.Namespace) -> int:
    if not arguments.action and (arguments.only or arguments.older_than is not None):
        raise OrtmatrixError("--only and --older-than narrow a prune.", "Add `prune` before them.")
    cache = Cache(cache_folder())
    before = sum(section.bytes for section in cache.usage()) if arguments.action else 0
    is_busy = bool(arguments.action) and not cache.prune(arguments.only, arguments.older_than)
    sections = cache.usage()
    total = sum(section.bytes for section in sections)
    freed = 0 if is_busy else max(0, before - total)
    if arguments.format == "json":
        answer = {"path": str(cache.folder), "bytes": total, "sections": sections}
        print(to_json(answer | ({"freed": freed, "in_use": is_busy} if arguments.action else {})))
        return 0
    rows = [(section.name, str(section.entries), byte_size(section.bytes)) for section in sections]
    print(table(["stored", "entries", "size"], rows), end="\n\n")
    print(to_copy("Folder", str(cache.folder)))
    if is_busy:
        print(labelled("Next", "A scan is using it, so nothing was removed. Prune again later."))
    elif arguments.action:
        print(labelled("Freed", f"{byte_size(freed)}. The next scan builds what it needs."))
    else:
        print(
            labelled(
                "Next",
                "`ortmatrix cache prune` frees it all; add --only results or --older-than DAYS "
                "to free less. ORTMATRIX_CACHE moves it.",
            )
        )
    return 0
