"""The answer of `diff`, for the terminal and for a pull request's comment."""

from collections import defaultdict
from itertools import chain
from pathlib import Path

from ortmatrix.reports.formats.layout import labelled, paint, table, wrapped
from ortmatrix.reports.formats.markdown_text import bullets, escaped, pipe_table
from ortmatrix.reports.matrix.privacy import without_folders
from ortmatrix.reports.outline.figures import MOST_OUTPUTS, figures_text
from ortmatrix.reports.sentences.ranges import ids_folded
from ortmatrix.reports.tools.results import ModelDiff
from ortmatrix.wording import count, listing

_HEADERS = ("runtime", "change", "why")
_COLOURS = {"LOST": "bad", "gained": "good", "not compared": "doubt", "unchanged": "good"}
_MOST_CHANGES = 30


def diff_for_terminal(found: ModelDiff, title: str) -> str:
    lines = [paint("\n".join(wrapped(title)), "title"), ""]
    lines += [table(_HEADERS, _rows(found), most=22, colours=_COLOURS), ""]
    lines += [labelled("Change", text) for text in _changes(found)]
    lines += [labelled("Outputs", text) for text in _outputs(found)]
    return "\n".join([*lines, paint(labelled("Answer", _answer(found)), _role(found))])


def diff_as_markdown(found: ModelDiff, title: str) -> str:
    named = (*found.lost, *found.gained, *found.not_compared, *found.unchanged, *found.lost_targets)
    hide = without_folders(path.parent for path in map(Path, named) if path.is_absolute())
    blocks = [f"### {escaped(title)}", f"**{escaped(hide(_answer(found)))}**"]
    blocks += [pipe_table(_HEADERS, [list(map(hide, row)) for row in _rows(found)])]
    blocks += [bullets(map(escaped, [*_changes(found), *_outputs(found)]))]
    return "\n\n".join(blocks)


def _rows(found: ModelDiff) -> list[tuple[str, str, str]]:
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    every = (found.lost, found.gained, found.not_compared, found.unchanged)
    for word, ids in zip(_COLOURS, every, strict=True):
        for name in ids:
            groups[word, found.reasons.get(name, "")].append(name)
    return [(ids_folded(ids, chain(*every)), word, why) for (word, why), ids in groups.items()]


def _changes(found: ModelDiff) -> list[str]:
    more = len(found.changes) - _MOST_CHANGES
    if more > 0:
        return [*found.changes[:_MOST_CHANGES], f"And {more} more, in the JSON."]
    return list(found.changes) or ["None: the two are the same model."]


def _outputs(found: ModelDiff) -> list[str]:
    moved = [(name, figures) for name, figures in found.metrics.items() if figures["l2"]]
    return [
        *found.notes,
        *(f"{one.output}: {one.detail}." for one in found.outputs or ()),
        *(f"{name}: {figures_text(figures)}." for name, figures in moved[:MOST_OUTPUTS]),
    ]


def _answer(found: ModelDiff) -> str:
    if found.unmeasured and not found.lost:
        which = listing(found.unmeasured)
        return f"Could not tell: {which} could not be measured alike for both models."
    if not (found.lost or found.gained or found.unchanged):
        return "No runtime could be compared, so nothing is known to be kept."
    text = f"It loses {count(len(found.lost), 'runtime') if found.lost else 'no runtime'}"
    if targets := found.lost_targets:
        text += f", and the {'targets' if targets[1:] else 'target'} {listing(targets)}"
    text += f"; it gains {len(found.gained)}" if found.gained else ""
    text += f"; {len(found.not_compared)} could not be compared" if found.not_compared else ""
    text += "; its outputs were not compared" if found.outputs is None else ""
    return text + ("; its outputs have changed." if found.outputs else ".")


def _role(found: ModelDiff) -> str:
    return "bad" if found.lost else "doubt" if found.not_compared or found.outputs else "good"
