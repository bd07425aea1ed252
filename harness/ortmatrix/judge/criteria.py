"""What the user asks of a model: its targets, and the results that are accepted."""

from dataclasses import dataclass, field
from typing import Literal

from ortmatrix.evidence.session import Setting
from ortmatrix.evidence.symptom import Cause
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.kinds import CautionKind, TargetStatus

# Whether a target reaches onnxruntime through some API.
ApiUse = Literal["no", "maybe", "yes"]
Role = Literal["input", "output"]
Tool = Literal["pip", "npm", "maven", "gradle", "nuget", "cargo", "cocoapods", "swiftpm"]


@dataclass(frozen=True, kw_only=True)
class Versions:
    """The versions of a product for which something holds."""

    since: str = "0"
    before: str | None = None

    def holds(self, version: str) -> bool:
        own = release_order(version)
        is_past = self.before is not None and own >= release_order(self.before)
        return own >= release_order(self.since) and not is_past


@dataclass(frozen=True, kw_only=True)
class Passes(Versions):
    """Kinds of value that an API passes. matrix/apis.toml has them, with their sources."""

    kinds: tuple[str, ...]
    roles: tuple[Role, ...] = ("input", "output")


@dataclass(frozen=True, kw_only=True)
class Binding:
    """A product or language binding through which a target reaches onnxruntime."""

    name: str
    title: str
    use: ApiUse
    # Those that the target can have, in the product's own numbers.
    versions: tuple[str, ...]
    passes: tuple[Passes, ...]


@dataclass(frozen=True, kw_only=True)
class TargetVerdict:
    """What a target needs, and whether it is met."""

    name: str
    met: bool = False
    status: TargetStatus = "unknown"
    pin: str | None = None
    needs: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()
    platform: str | None = None
    note: str = ""
    # The Arm cores on which it needs a release, as ids of emulated rows.
    on_cpus: tuple[str, ...] = ()
    # It can install nothing newer than `needs`.
    closed: bool = False
    bindings: tuple[Binding, ...] = ()
    # These two repeat the `use` of the bindings, by name.
    apis: dict[str, ApiUse] = field(default_factory=dict, hash=False)
    objc: ApiUse = "no"
    # What installs onnxruntime there. Null where it comes with the product, or several tools do.
    tool: Tool | None = None
    # Where wheels stand in for that tool's builds: its versions, ascending, with each one's wheel.
    choices: dict[str, str] = field(default_factory=dict, hash=False)
    # Why no model runs there, and what to do about that.
    obstacle: str = ""
    # Why it is not known whether any does.
    doubt: str = ""
    # Null for each package's own.
    provider: str | None = None
    session: dict[str, Setting] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    """An entry of [[tool.ortmatrix.accept]]."""

    runtime: str
    reason: str
    model: str | None = None
    cause: Cause | CautionKind | None = None
    output: str | None = None
    # The largest relative L2 that it excuses.
    up_to: float | None = None
    # The ids that `runtime` selects.
    ids: tuple[str, ...] = ()
    # It excuses something in another model of the scan, or may do.
    serves_others: bool = False
    # In a program: the names of the models that `model` matches.
    models: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Criteria:
    targets: tuple[TargetVerdict, ...] = ()
    accept: tuple[Acceptance, ...] = ()
    strict: bool = False
