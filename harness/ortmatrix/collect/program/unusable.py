"""Why a command cannot serve as its own baseline."""

from collections.abc import Sequence
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.program_run import Ending
from ortmatrix.wording import command_line

_HOW_IT_SEES = (
    "ortmatrix sees each onnxruntime.InferenceSession of a Python that reads PYTHONPATH. It does "
    "not see a Python started with -I or -E, a script that overwrites PYTHONPATH, a container, or "
    "a library with its own build of onnxruntime, such as sherpa-onnx. For those, use "
    "`ortmatrix scan` on the model files."
)
_UNDER_TOX = (
    "tox keeps ortmatrix's hook from your tests. Add `pass_env = PYTHONPATH, ORTMATRIX_PROGRAM` to "
    '[testenv] in tox.ini, or "PYTHONPATH" and "ORTMATRIX_PROGRAM" to pass_env in TOML.'
)
_UNDER_NODE = (
    "ortmatrix watches only Python programs. For JavaScript, test the model files against your "
    "project's release: `ortmatrix scan MODEL --target package.json`."
)
_JAVASCRIPT = {"node", "npm", "npx", "pnpm", "yarn", "bun", "deno"}


def no_session(words: Sequence[str]) -> OrtmatrixError:
    tools = [Path(word).stem for word in words]
    remedy = _HOW_IT_SEES
    if "tox" in tools:
        remedy = _UNDER_TOX
    elif tools[0] in _JAVASCRIPT:
        remedy = _UNDER_NODE
    problem = f"`{command_line(words)}` opened no onnxruntime session that ortmatrix saw."
    return OrtmatrixError(problem, remedy)


def fails_on_baseline(
    words: Sequence[str], ending: Ending, named: str | None, *, has_imported: bool
) -> OrtmatrixError:
    """Say that the command fails before any comparison. `named` is the release of --baseline."""
    how = f"exits with {ending.exit_code}"
    if ending.exit_code is None:
        how = "made no call for ten times --timeout"
    if not has_imported:
        where = "before it imports onnxruntime"
        remedy = "Check that your project's environment is active, with its packages installed."
    elif named:
        where, remedy = f"on the baseline, {named}", "Name a release on which it passes."
    else:
        where = "even with its own onnxruntime"
        remedy = "If it passed on another release, name that one with --baseline."
    return OrtmatrixError(
        f"`{command_line(words)}` {how}, {where}.",
        f"The end of its output is above. {remedy} It gets no standard input.",
    )
