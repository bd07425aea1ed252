"""Run onnx's checker in a process of its own: it can crash, and it holds whole models in memory.

    python checker.py MODEL

Prints one line as the plain check ends and one as the full check ends. Its "problem" is null, or
the first line of the exception.
"""

import json
import sys

import onnx


def main(path: str) -> None:
    for full_check in (False, True):
        try:
            onnx.checker.check_model(path, full_check=full_check)
            problem = None
        except Exception as error:
            problem = (str(error).splitlines() or [type(error).__name__])[0]
        print(json.dumps({"problem": problem}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
