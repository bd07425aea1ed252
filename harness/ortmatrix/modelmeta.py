"""`modelmeta`: one model, one runtime, one JSON object."""

import sys
from pathlib import Path

if not __package__:  # Run by path: the package's own folder would shadow other modules.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from ortmatrix.cli.modelmeta_main import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
