"""What `--target T` means."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.results.versions import release_order
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.selectors import SELECTOR_WORDS, NotASelectorError, select
from ortmatrix.targets.platforms import named_platforms, platform_target
from ortmatrix.targets.products import transformers_js_target, triton_target
from ortmatrix.targets.project_files import SUFFIXES, file_target
from ortmatrix.targets.target import Target, versions_of
from ortmatrix.wording import did_you_mean, listing
from ortmatrix.workspace.machine import this_host

PRODUCTS = {"triton": triton_target, "transformers.js": transformers_js_target}


@dataclass(frozen=True, kw_only=True)
class TargetResolver:
    catalogue: Catalogue
    # The user's own names, from [tool.ortmatrix.targets].
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    all_patches: bool = False

    def resolve(self, text: str) -> Target:
        if text in self.names:
            others = {name: meaning for name, meaning in self.names.items() if name != text}
            inner = replace(self, names=others)
            return _joined(text, [inner.resolve(part) for part in self.names[text]])
        kind, _, version = text.partition(":")
        if kind.lower() in PRODUCTS:
            return replace(PRODUCTS[kind.lower()](version, self.catalogue), name=text)
        if platform := platform_target(text, self.catalogue, all_patches=self.all_patches):
            return platform
        path = Path(os.path.expanduser(text))
        if path.suffix.lower() in SUFFIXES or (path.is_file() and "python" not in path.name):
            return file_target(text, path, self.catalogue, all_patches=self.all_patches)
        return self._from_selector(text)

    def _from_selector(self, text: str) -> Target:
        try:
            needs = select(text, self.catalogue, all_patches=self.all_patches)
        except NotASelectorError:
            known = [*self.names, *named_platforms(), *PRODUCTS]
            known += [word.rstrip(":") for word in SELECTOR_WORDS]
            kind, colon, rest = text.partition(":")
            hint = did_you_mean(kind, known, ending=colon + rest)
            raise OrtmatrixError(
                f"Unknown target '{text}'.", f"{hint}`ortmatrix targets` lists the known ones."
            ) from None
        is_range = any(sign in text for sign in "<>=")
        every = select(text, self.catalogue, all_patches=True) if is_range else needs
        return Target(name=text, versions=versions_of(every), needs=tuple(needs))


def _joined(name: str, parts: Sequence[Target]) -> Target:
    if len(parts) == 1:
        return replace(parts[0], name=name)
    if impossible := next((part for part in parts if not part.needs), None):
        return replace(impossible, name=name)
    if not parts:
        raise OrtmatrixError(f"The target '{name}' is empty.", "Define it in pyproject.toml.")
    # With no one platform, rows from every platform count.
    platforms = {part.platform for part in parts}
    notes = [part.note for part in parts]
    if len(platforms) > 1 and (foreign := platforms - {None, this_host().platform}):
        names = listing(sorted(map(str, foreign)))
        notes.append(f"Parts of it deploy on {names}, but were measured on another platform.")
    return Target(
        name=name,
        versions=tuple(sorted({v for part in parts for v in part.versions}, key=release_order)),
        needs=tuple(dict.fromkeys(runtime for part in parts for runtime in part.needs)),
        on_cpus=tuple(dict.fromkeys(runtime for part in parts for runtime in part.on_cpus)),
        is_closed=any(part.is_closed for part in parts),
        platform=parts[0].platform if len(platforms) == 1 else None,
        about=" ".join(filter(None, (part.about for part in parts))),
        note=" ".join(dict.fromkeys(filter(None, notes))),
    )
