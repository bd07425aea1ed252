"""One reader for each kind of file that can pin onnxruntime. Each yields what the file installs."""

from dataclasses import dataclass
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import ONNXRUNTIME, PACKAGES
from ortmatrix.judge.criteria import ApiUse, Tool
from ortmatrix.runtimes.catalogue import Catalogue


@dataclass(frozen=True)
class Installed:
    # A package that can be measured, or a kind of app: android, ios, nuget or maven; or triton.
    kind: str
    # Ascending. One of them is installed.
    versions: tuple[str, ...]
    note: str = ""
    # The APIs through which it is reached, where those are not the usual ones of its kind.
    apis: tuple[tuple[str, ApiUse], ...] | None = None
    # Likewise.
    tool: Tool | None = None
    # It asks for whatever is newest, so that any lock fits it.
    is_latest: bool = False


class OwnLibraryError(OrtmatrixError):
    """An app loads a library of its user's choosing, whatever a lock file says."""


def latest(kind: str, catalogue: Catalogue) -> Installed:
    newest = catalogue.stable(kind if kind in PACKAGES else ONNXRUNTIME.name)[-1].version
    note = f"It takes the latest release, which today is {newest}. A later build may get another."
    return Installed(kind, (newest,), note, is_latest=True)


def uncertain(path: Path, why: str, kind: str, lock: str = "") -> OrtmatrixError:
    other = f"{lock}, or " if lock else ""
    return OrtmatrixError(
        f"{path} does not settle the release of onnxruntime: {why}.",
        f"Name {other}the release that you ship, as in --target {_example(kind)}.",
    )


def not_fixed(path: Path, version: str, kind: str, lock: str = "") -> OrtmatrixError:
    why = f"'{version}' is not one fixed version" if version else "it gives no version"
    return uncertain(path, why, kind.removeprefix("onnxruntime-"), lock)


def unmeasurable(path: Path, name: str, kind: str) -> OrtmatrixError:
    return OrtmatrixError(
        f"{path} installs {name}, a build with other operators or providers than any wheel has.",
        f"To measure the standard build of that release, name it, as in --target {_example(kind)}.",
    )


def upwards(path: Path, *names: str) -> list[Path]:
    """Return the files of these names in the folder of `path` and above it, nearest first."""
    folders = path.absolute().parents
    return [file for folder in folders for name in names if (file := folder / name).is_file()]


def _example(kind: str) -> str:
    return f"{kind}:1.20.0" if kind else "1.20.0"
