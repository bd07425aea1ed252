"""Where the shipped files and the user's cache are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds these two folders inside the package; a checkout holds them at its root.
_ROOT = _PACKAGE if (_PACKAGE / "probes").is_dir() else _PACKAGE.parents[1]
PROBES = _ROOT / "probes"
MATRIX = _ROOT / "matrix"


def own_files() -> list[Path]:
    """Return ortmatrix's own code and data files. A change to any of them can change a result."""
    return sorted(
        {*_PACKAGE.rglob("*.py"), *PROBES.rglob("*.py"), *PROBES.glob("*.mjs"), *MATRIX.glob("*.*")}
    )


def cache_folder() -> Path:
    chosen = os.environ.get("ORTMATRIX_CACHE")
    folder = chosen or platformdirs.user_cache_dir("ortmatrix", False)
    return Path(os.path.expanduser(folder)).absolute()
