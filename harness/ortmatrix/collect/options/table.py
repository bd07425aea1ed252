"""Every option of a scan, declared once.

A field's name is its key in [tool.ortmatrix] and its argument of `scan_model`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from ortmatrix.collect.options import forms
from ortmatrix.collect.options.forms import SWITCH, Form, GivenValues, names, number
from ortmatrix.collect.options.providers import provider_named
from ortmatrix.collect.options.session import KEYS
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import Adapter, Deployment
from ortmatrix.evidence.session import DEFAULT_SESSION, Session
from ortmatrix.judge.criteria import Acceptance

REFERENCE = "reference"
SELECTOR_HELP = (
    "1.17, 1.17.1, '>=1.18,<1.24', latest, primary, a Python's path, or web:, webgpu:, jsep:, "
    "asyncify:, node:, openvino: or gpu: before a version; 1.29@neoverse-n1 emulates that Arm core"
)
_SESSION_HELP = f"{', '.join(KEYS)}, or a config entry"

# Only `scan` and `diff` take the first group.
Group = Literal["what to scan", "inputs and comparison", "the deployment", "measuring"]
_SCAN: Group = "what to scan"
_INPUTS: Group = "inputs and comparison"
_DEPLOYMENT: Group = "the deployment"
_MEASURING: Group = "measuring"


@dataclass(frozen=True)
class Option:
    flag: str
    form: Form
    group: Group
    help: str
    # Where its key may stand in [tool.ortmatrix]: also under a model, at the top, or nowhere.
    key: Literal["model", "top"] | None = "top"
    # "run": it is recorded in the matrix, and passed on to the commands that a report offers.
    # "nothing": not even the cache's key.
    changes: Literal["run", "rows", "nothing"] = "rows"


def _option(default: Any, *declaration: Any, **more: Any) -> Any:
    return field(default_factory=lambda: default, metadata={Option: Option(*declaration, **more)})


@dataclass(frozen=True, kw_only=True)
class Options:
    # fmt: off
    runtimes: tuple[str, ...] = _option((), "--runtime", names("R"), _SCAN, SELECTOR_HELP)
    targets: tuple[str, ...] = _option(
        (), "--target", names("T"), _SCAN, "where it must work; see `ortmatrix targets`",
        key="model")
    all_patches: bool = _option(
        False, "--all-patches", SWITCH, _SCAN, "take every patch of a minor or range")
    strict: bool = _option(
        False, "--strict", SWITCH, _SCAN,
        "exit with 1 on a caution, and with 3 on unverified outputs")
    run: bool = _option(True, "--no-run", SWITCH, _SCAN, "only load the model", key=None)
    sweep: bool = _option(True, "--no-sweep", SWITCH, _SCAN, "leave out the opset sweep")
    bench: bool = _option(
        False, "--bench", SWITCH, _SCAN, "time each release, and measure its memory")
    inputs: Path | GivenValues | None = _option(
        None, "--inputs", forms.DATA, _INPUTS, ".npz, .npy, JSON or a test_data_set folder",
        key="model", changes="run")
    expect: Path | GivenValues | None = _option(
        None, "--expect", forms.DATA, _INPUTS, "the outputs to compare with",
        key="model", changes="run")
    baseline: str | None = _option(
        None, "--baseline", forms.RUNTIME, _INPUTS,
        "compare with this runtime, a lock file's, or `reference`",
        key="model", changes="run")
    samples: int | None = _option(
        None, "--samples", number(int, "N", 1, 1000), _INPUTS,
        "ordinary samples to generate (default: by the model)", key="model", changes="run")
    seed: int = _option(
        0, "--seed", number(int, "N", 0, 2**31), _INPUTS, "seed the inputs and random operators",
        key="model", changes="run")
    tolerance: float | None = _option(
        None, "--tolerance", number(float, "X", 0), _INPUTS, "relative L2 (default: by precision)",
        key="model", changes="run")
    limits: Mapping[str, float] = _option(
        {}, "--limit", forms.LIMITS, _INPUTS,
        "judge outputs by l2 or abs (at most X), or by cosine or top1 (at least X); top1@1 names "
        "the axis",
        key="model", changes="run")
    dims: Mapping[str, int] = _option(
        {}, "--dim", forms.DIMS, _INPUTS, "size an open axis", key="model", changes="run")
    shapes: Mapping[str, tuple[int, ...]] = _option(
        {}, "--shape", forms.SHAPES, _INPUTS, "fix an input's shape", key="model", changes="run")
    provider: str | None = _option(
        None, "--provider", forms.PROVIDER, _DEPLOYMENT,
        "an execution provider, such as CUDA or OpenVINO", key="model", changes="run")
    session: Session = _option(
        DEFAULT_SESSION, "--session", forms.SESSION, _DEPLOYMENT, _SESSION_HELP,
        key="model", changes="run")
    adapter: Adapter = _option(
        "software", "--adapter", forms.ADAPTER, _DEPLOYMENT,
        "for WebGPU: software (the default), or hardware for this machine's GPU", changes="run")
    cpu: tuple[str, ...] = _option(
        (), "--cpu", names("CPU"), _DEPLOYMENT, "emulate this Arm core for all that is selected")
    emulate: bool = _option(
        True, "--no-emulate", SWITCH, _DEPLOYMENT, "measure Arm targets on this machine's CPU")
    cache: bool = _option(
        True, "--no-cache", SWITCH, _MEASURING, "measure again; environments are kept",
        key=None, changes="nothing")
    offline: bool = _option(
        False, "--offline", SWITCH, _MEASURING, "use only what is stored",
        key=None, changes="nothing")
    jobs: int | None = _option(
        None, "--jobs", number(int, "N", 1), _MEASURING,
        "probes at once (default: by cores and memory)", changes="nothing")
    max_memory: int | None = _option(
        None, "--max-memory", forms.MEMORY, _MEASURING,
        "limit each probe, as in 2GB", changes="rows")
    timeout: float | None = _option(
        None, "--timeout", number(float, "SECONDS", 0.001), _MEASURING,
        "limit each load and each run (default 120)", key="model", changes="run")
    edges: bool = _option(
        True, "--no-edges", SWITCH, _INPUTS, "leave out the edge samples, and their cautions",
        key="model", changes="run")
    # fmt: on
    # It has no flag.
    accept: tuple[Acceptance, ...] = ()

    @classmethod
    def checked(cls, given: Mapping[str, Any], accept: tuple[Acceptance, ...] = ()) -> Self:
        """Make options from the values of any source. None stands for the default."""
        values = {
            name: option.form.check(given[name], option.flag)
            for name, option in OPTIONS.items()
            if given.get(name) is not None
        }
        if values.get("run") is False and any(values.get(name) for name in NEED_A_RUN):
            raise OrtmatrixError(
                "--no-run leaves no use for --inputs, --expect, --baseline, --limit or --bench.",
                "Drop one of them.",
            )
        return cls(**values, accept=accept)

    @property
    def full_provider(self) -> str | None:
        """The chosen provider as onnxruntime names it, such as CUDAExecutionProvider."""
        return provider_named(self.provider) if self.provider else None

    @property
    def files(self) -> list[Path]:
        """The user's data and library."""
        given = (self.inputs, self.expect, self.session.library)
        return [file for file in given if isinstance(file, Path)]

    def applied_to(self, deployment: Deployment) -> Deployment:
        """Give a deployment the user's provider, session and adapter."""
        on_provider = deployment.on(self.full_provider)
        return replace(on_provider, session=self.session, adapter=self.adapter)

    def run_flags(self) -> tuple[str, ...]:
        """Return the flags that give another command the same inputs, baseline and session."""
        words, defaults = list[str](), Options()
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if option.changes == "run" and value != getattr(defaults, name):
                pairs = ((option.flag, word) for word in option.form.words(value))
                words += [w for pair in pairs for w in pair] if option.form.read else [option.flag]
        return tuple(words)

    @property
    def identity(self) -> object:
        """All that can change an answer. Paths also count as typed, which reports repeat."""
        names = (name for name, option in OPTIONS.items() if option.changes != "nothing")
        values = [getattr(self, name) for name in names]
        return values, self.accept, self.session.library, self.run_flags()


OPTIONS: dict[str, Option] = {f.name: f.metadata[Option] for f in fields(Options) if f.metadata}
NEED_A_RUN = ("inputs", "expect", "baseline", "limits", "bench")
# A program brings its own inputs, and is never swept or cached.
FOR_A_PROGRAM = (
    "runtimes", "targets", "all_patches", "strict", "bench", "baseline", "tolerance", "limits",
    "provider", "session", "adapter", "cpu", "emulate", "offline", "jobs", "max_memory", "timeout",
)  # fmt: skip
# In pyproject.toml these describe a scan. A program has its own session options and baseline.
ONLY_AS_FLAGS = ("bench", "baseline", "session")
