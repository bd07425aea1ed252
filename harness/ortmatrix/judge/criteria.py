"""What the user asks of a model: its targets, and the results that are accepted."""

from dataclasses import dataclass, field
from typing import Literal

from ortmatrix.evidence.session import Setting
from ortmatrix.evidence.symptom import Cause
from ortmatrix.judge.kinds import CautionKind, TargetStatus

# Whether a target reaches onnxruntime through some API.
ApiUse = Literal["no", "maybe", "yes"]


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
    objc: ApiUse = "no"
    # By the names of gate/apis.py. `objc` repeats one of them.
    apis: dict[str, ApiUse] = field(default_factory=dict, hash=False)
    # Why no model runs there, and what to do about that.
    obstacle: str = ""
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
