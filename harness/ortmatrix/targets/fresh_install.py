"""Whether a fresh install of a Python file pairs a release below 1.19 with NumPy 2, which fails.

Only one such release declares that it needs NumPy 1, and any other package can hold NumPy back.
So where the file itself does not settle it, uv is asked.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import names_in
from ortmatrix.evidence.versions import minor_of, needs_numpy_1
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.resolver import Question, Resolution, Resolver
from ortmatrix.targets.files.installs import Install, Step
from ortmatrix.targets.files.python_markers import System, holds, minors_in, minors_of
from ortmatrix.targets.target import Target
from ortmatrix.wording import listing

_FIRST_PYTHON_OF_NUMPY_2 = 9
_UNKNOWN = (
    "it is not known whether a fresh install gets NumPy 2, which releases below 1.19 cannot use"
)
_NO_WAY = f"{_UNKNOWN}: no way to install the file was found"
_RANGE_NOTE = "It also allows releases below 1.19, which need numpy<2."


@dataclass(frozen=True)
class _Case:
    """An install on one Python and system, with only the requirements that apply there."""

    minor: int
    system: System
    steps: tuple[Step, ...]
    # The package and version of each release that it allows, and that has a wheel there.
    releases: tuple[tuple[str, str], ...]

    @property
    def place(self) -> str:
        return f"Python 3.{self.minor} on {self.system.platform_system}"


@dataclass(frozen=True)
class _Outcome:
    obstacle: str = ""
    doubt: str = ""
    note: str = ""


def with_fresh_installs(
    target: Target, installs: Sequence[Install], catalogue: Catalogue
) -> Target:
    """Add to a target what stops its fresh installs from running a model, or may do."""
    cases = [case for install in installs for case in _cases(install, catalogue)]
    at_risk = [case for case in cases if _is_at_risk(case)]
    outcomes = []
    # The newest Python first, since that is the likeliest to be the user's.
    for case in sorted(at_risk, key=lambda case: -case.minor):
        try:
            outcome = _from_the_file(case) or _from_the_resolver(case, catalogue.resolver)
        except UnavailableError as error:
            return replace(target, doubt=f"{_UNKNOWN}: {error.problem}")
        if outcome and outcome.obstacle:
            return replace(target, obstacle=outcome.obstacle)
        outcomes += [outcome] if outcome else []
    if not outcomes and (at_risk or (cases and not any(case.releases for case in cases))):
        return replace(target, doubt=_NO_WAY)
    notes = dict.fromkeys(filter(None, (target.note, *(one.note for one in outcomes))))
    doubt = next((one.doubt for one in outcomes if one.doubt), "")
    return replace(target, doubt=doubt, note=" ".join(notes))


def _cases(install: Install, catalogue: Catalogue) -> Iterator[_Case]:
    """Yield each Python and system on which it installs a runtime. Of like systems, the first."""
    seen = set()
    for minor, system in product(minors_in(install.pythons), install.systems):
        steps = tuple(_on(step, minor, system) for step in install.steps)
        asked = [(step, name) for step in steps for name in names_in("pypi") if _names(step, name)]
        if asked and (minor, steps) not in seen:
            seen.add((minor, steps))
            releases = (
                (name, version)
                for step, name in asked
                for version in _releases(name, _range(step, name), minor, catalogue)
            )
            yield _Case(minor, system, steps, tuple(releases))


def _releases(package: str, allowed: SpecifierSet, minor: int, catalogue: Catalogue) -> list[str]:
    known = list(allowed.filter(release.version for release in catalogue.releases(package)))
    if not known:  # A build of the project's own, which may be for any Python.
        return [one.version for one in allowed if one.operator == "=="]
    return [version for version in known if minor in minors_of(package, version, catalogue)]


def _on(step: Step, minor: int, system: System) -> Step:
    def applying(requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
        return tuple(one for one in requirements if holds(one.marker, minor, system))

    return replace(
        step, requirements=applying(step.requirements), constraints=applying(step.constraints)
    )


def _is_at_risk(case: _Case) -> bool:
    has_old = any(needs_numpy_1(version) for _, version in case.releases)
    return has_old and case.minor >= _FIRST_PYTHON_OF_NUMPY_2


def _from_the_file(case: _Case) -> _Outcome | None:
    """Return the outcome, where the last step's own range of NumPy settles it."""
    last = case.steps[-1]
    if not any(_names(last, name) for name in ("numpy", *names_in("pypi"))):
        return None
    majors = _majors(_range(last, "numpy"))
    if majors == {1}:
        return _Outcome()
    if majors == {2} and all(needs_numpy_1(version) for _, version in case.releases):
        return _Outcome(obstacle=_obstacle(case, *case.releases[-1], "2"))
    return None


def _from_the_resolver(case: _Case, resolver: Resolver) -> _Outcome | None:
    """Follow the steps as pip would. None where they cannot be installed."""
    installed: dict[str, str] = {}
    old: dict[str, str] = {}
    # What can have moved NumPy unseen.
    unseen: list[str] = []
    for step in case.steps:
        question = _question(case, step, installed)
        found = resolver.resolve(question) if step.requirements else Resolution({})
        if found.versions is None or set(found.left_out) & set(names_in("pypi")):
            return None
        installed |= found.versions
        # A later step may be another branch of the script, so an old release counts for good.
        old |= {
            n: v for n, v in found.versions.items() if n in names_in("pypi") and needs_numpy_1(v)
        }
        unseen += (*step.unread, *found.left_out)
        if unseen and "numpy" in found.versions and _holds_numpy_back(step, question, resolver):
            unseen = []
    if not old:
        return _Outcome(note=_RANGE_NOTE)
    numpy, names = installed.get("numpy", "1"), listing(dict.fromkeys(unseen), 3)
    failure = _obstacle(case, *old.popitem(), numpy) if minor_of(numpy) >= (2, 0) else ""
    if unseen:
        known = f"{failure}, unless something unseen holds NumPy back" if failure else _UNKNOWN
        return _Outcome(doubt=f"{known}: without a build, uv cannot see into {names}")
    if failure:
        return _Outcome(obstacle=failure)
    return _Outcome(note="A fresh install gets NumPy 1, as releases below 1.19 need.")


def _question(case: _Case, step: Step, installed: dict[str, str]) -> Question:
    kept = {
        name: version
        for name, version in installed.items()
        if not step.reinstalls and not (step.upgrades and _names(step, name))
    }
    return Question(
        python=f"3.{case.minor}",
        platform=case.system.triple,
        requirements=tuple(map(str, step.requirements)),
        constraints=tuple(map(str, step.constraints)),
        overrides=tuple(map(str, step.overrides)),
        installed=kept,
        with_dependencies=step.with_dependencies,
    )


def _holds_numpy_back(step: Step, question: Question, resolver: Resolver) -> bool:
    """Whether a step cannot end with NumPy 2, whatever else it or an earlier one installs."""
    if _majors(_range(step, "numpy")) == {1}:
        return True
    forced = replace(question, requirements=(*question.requirements, "numpy>=2"))
    return resolver.resolve(forced).versions is None


def _obstacle(case: _Case, package: str, version: str, numpy: str) -> str:
    return (
        f"with {case.place}, a fresh install gets {package} {version} with NumPy {numpy}, and "
        "fails at `import` or crashes"
    )


def _names(step: Step, package: str) -> bool:
    return any(one.name == package for one in step.requirements)


def _range(step: Step, package: str) -> SpecifierSet:
    own = (one for one in (*step.requirements, *step.constraints) if one.name == package)
    return SpecifierSet(",".join(str(one.specifier) for one in own))


def _majors(versions: SpecifierSet) -> set[int]:
    """Return which of 1 and 2 a range admits, by trying those that it names and many others."""
    named = (one.version.removesuffix(".*") for one in versions)
    others = (f"{a}.{b}.{c}" for a, b, c in product((1, 2), range(40), (0, 9)))
    return {minor_of(one)[0] for one in versions.filter((*named, *others))} & {1, 2}
