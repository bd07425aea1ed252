"""A target, resolved to releases."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.session import DEFAULT_SESSION, Session
from ortmatrix.evidence.versions import EXECUTABLE_STACK, needs_executable_stack, release_order
from ortmatrix.judge.criteria import Binding, TargetVerdict, Tool
from ortmatrix.wording import listing
from ortmatrix.workspace.machine import this_host


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    # Every release that the target can have, ascending.
    versions: tuple[str, ...]
    # The target is met when all of these work.
    needs: tuple[Deployment, ...]
    # Older ones, measured only to offer a pin.
    fallbacks: tuple[Deployment, ...] = ()
    # The needs on the Arm cores that it has.
    on_cpus: tuple[Deployment, ...] = ()
    # It can install nothing newer than its needs.
    is_closed: bool = False
    # It takes onnxruntime-web/webgpu, and never the package's main entry.
    imports_webgpu_entry: bool = False
    bindings: tuple[Binding, ...] = ()
    # What installs onnxruntime there, and so takes the pin.
    tool: Tool | None = None
    # Where wheels stand in for that tool's builds: its versions, ascending, with each one's wheel.
    choices: Mapping[str, str] = field(default_factory=dict, hash=False)
    # Why no model runs there.
    obstacle: str = ""
    # Why it is not known whether any does.
    doubt: str = ""
    platform: str | None = None
    about: str = ""
    # How what is measured departs from what is deployed.
    note: str = ""

    @property
    def is_for_python(self) -> bool:
        """Whether a Python program would import its releases, and no product wraps them."""
        return not self.bindings and self.tool in (None, "pip")

    def unjudged(
        self, provider: str | None = None, session: Session = DEFAULT_SESSION
    ) -> TargetVerdict:
        sure_last = sorted(self.bindings, key=lambda api: api.use == "yes")
        uses = {api.name: api.use for api in sure_last}
        return TargetVerdict(
            name=self.name,
            needs=tuple(runtime.id for runtime in self.needs),
            fallbacks=tuple(runtime.id for runtime in self.fallbacks),
            platform=self.platform,
            note=self.note,
            on_cpus=tuple(runtime.id for runtime in self.on_cpus),
            closed=self.is_closed,
            bindings=self.bindings,
            apis=uses,
            objc=uses.get("objc", "no"),
            tool=self.tool,
            choices=dict(self.choices),
            obstacle=self.obstacle,
            doubt=self.doubt,
            provider=provider,
            session=session.as_dict(),
        )


def versions_of(runtimes: Sequence[Deployment]) -> tuple[str, ...]:
    return tuple(sorted({r.version for r in runtimes if r.version}, key=release_order))


def tool_of(needs: Iterable[Deployment]) -> Tool | None:
    """Return the tool that installs these packages themselves, if one does."""
    tools: set[Tool] = {"npm" if need.package.ecosystem == "npm" else "pip" for need in needs}
    return tools.pop() if len(tools) == 1 else None


def stack_note(versions: Iterable[str]) -> str:
    if not any(map(needs_executable_stack, versions)):
        return ""
    return (
        "With glibc 2.41 or later, as in Debian 13, releases up to 1.16 start only with "
        f"GLIBC_TUNABLES={EXECUTABLE_STACK}."
    )


def on_cores(needs: Sequence[Deployment], cpus: Sequence[str]) -> tuple[Deployment, ...]:
    return tuple(replace(need, cpu=cpu) for need in needs for cpu in cpus)


def joined(name: str, parts: Sequence[Target]) -> Target:
    if len(parts) == 1:
        return replace(parts[0], name=name)
    if impossible := next((part for part in parts if not part.needs), None):
        return replace(impossible, name=name)
    if not parts:
        raise OrtmatrixError(f"The target '{name}' is empty.", "Define it in pyproject.toml.")
    # With no one platform, rows from every platform count.
    platforms = {part.platform for part in parts}
    notes = [part.note for part in parts]
    has_one_tool = len({part.tool for part in parts}) == 1
    if len(platforms) > 1 and (foreign := platforms - {None, this_host().platform}):
        names = listing(sorted(map(str, foreign)))
        notes.append(f"Parts of it deploy on {names}, but were measured on another machine.")
    return Target(
        name=name,
        versions=tuple(sorted({v for part in parts for v in part.versions}, key=release_order)),
        needs=tuple(dict.fromkeys(runtime for part in parts for runtime in part.needs)),
        on_cpus=tuple(dict.fromkeys(runtime for part in parts for runtime in part.on_cpus)),
        bindings=tuple(dict.fromkeys(api for part in parts for api in part.bindings)),
        tool=parts[0].tool if has_one_tool else None,
        obstacle=next(filter(None, (part.obstacle for part in parts)), ""),
        doubt=next(filter(None, (part.doubt for part in parts)), ""),
        is_closed=any(part.is_closed for part in parts),
        platform=parts[0].platform if len(platforms) == 1 else None,
        about=" ".join(filter(None, (part.about for part in parts))),
        note=" ".join(dict.fromkeys(filter(None, notes))),
    )
