"""What `--target T` means."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet

from ortmatrix.errors import OrtmatrixError
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.selectors import SELECTOR_WORDS, NotASelectorError, matching, select
from ortmatrix.targets.apps import APPS, named_app_target
from ortmatrix.targets.files.cargo import crate_releases
from ortmatrix.targets.platforms import named_platforms, platform_target
from ortmatrix.targets.products import cargo_target, transformers_js_target, triton_target
from ortmatrix.targets.project_files import file_target, format_of
from ortmatrix.targets.target import Target, joined, tool_of, versions_of
from ortmatrix.targets.webgpu import for_the_web
from ortmatrix.wording import did_you_mean

PRODUCTS: dict[str, Callable[[str, Catalogue], Target]] = {
    "triton": triton_target,
    "transformers.js": transformers_js_target,
    **{kind: partial(named_app_target, kind) for kind in APPS},
    "cargo": cargo_target,
}


@dataclass(frozen=True, kw_only=True)
class TargetResolver:
    catalogue: Catalogue
    # The user's own names, from [tool.ortmatrix.targets].
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    all_patches: bool = False
    is_for_webgpu: bool = False

    def resolve(self, text: str) -> Target:
        target = self._named(text)
        return replace(target, choices=self._choices(target))

    def _named(self, text: str) -> Target:
        if text in self.names:
            others = {name: meaning for name, meaning in self.names.items() if name != text}
            inner = replace(self, names=others)
            return joined(text, [inner._named(part) for part in self.names[text]])
        return for_the_web(self._built_in(text), is_for_webgpu=self.is_for_webgpu)

    def _choices(self, target: Target) -> dict[str, str]:
        """Map the versions that an app's tool can pin to the wheels that stand in for them."""
        wheels = [need.package for need in target.needs if need.package.ecosystem == "pypi"]
        if not wheels or target.tool in (None, "pip"):
            return {}
        if target.tool == "cargo":
            return crate_releases()
        return {one: one for one in matching(wheels[0], SpecifierSet(), self.catalogue)}

    def _built_in(self, text: str) -> Target:
        kind, _, version = text.partition(":")
        if kind.lower() in PRODUCTS:
            return replace(PRODUCTS[kind.lower()](version, self.catalogue), name=text)
        if platform := platform_target(text, self.catalogue):
            return platform
        path = Path(os.path.expanduser(text))
        if format_of(path) or (path.is_file() and "python" not in path.name):
            return file_target(text, path, self.catalogue)
        return self._from_selector(text)

    def _from_selector(self, text: str) -> Target:
        try:
            is_range = any(sign in text for sign in "<>=")
            needs = select(text, self.catalogue, all_patches=self.all_patches or is_range)
        except NotASelectorError:
            known = [*self.names, *named_platforms(), *PRODUCTS]
            known += [word.rstrip(":") for word in SELECTOR_WORDS]
            kind, colon, rest = text.partition(":")
            hint = did_you_mean(kind, known, ending=colon + rest)
            raise OrtmatrixError(
                f"Unknown target '{text}'.", f"{hint}`ortmatrix targets` lists the known ones."
            ) from None
        return Target(
            name=text,
            versions=versions_of(needs),
            tool=tool_of(needs),
            needs=tuple(needs),
        )
