"""Write the table of flags and keys into docs/reference.md: `nox -s docs`."""

import re
from pathlib import Path

from ortmatrix.collect.options.table import FOR_A_PROGRAM, OPTIONS

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"
_TABLE = re.compile(r"(?m)^\| flag \| key \|.*\n(\|.*\n)*")


def table():
    lines = ["| flag | key | meaning |", "| --- | --- | --- |"]
    for name, option in OPTIONS.items():
        flag = f"{option.flag} {option.form.metavar}" if option.form.read else option.flag
        key = f"`{name}`" + ("°" if option.key == "model" else "") if option.key else ""
        meaning = "a [selector](#runtime-selectors)" if name == "runtimes" else option.help
        lines.append(f"| `{flag}`{'*' if name in FOR_A_PROGRAM else ''} | {key} | {meaning} |")
    return "\n".join(lines) + "\n"


def with_current_table(text):
    changed, found = _TABLE.subn(lambda _: table(), text)
    assert found == 1
    return changed


if __name__ == "__main__":
    REFERENCE.write_text(with_current_table(REFERENCE.read_text("utf-8")), "utf-8")
