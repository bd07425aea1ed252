"""Rewrites of LabelEncoder and StringNormalizer."""

import math

import numpy as np

from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder

_LABEL_TYPES = {"values_floats": np.float32, "values_int64s": np.int64, "values_strings": object}


def nan_key(new: NodeBuilder) -> Replacement | None:
    """Handle LabelEncoder's NaN key with IsNaN. Before ai.onnx.ml 4, a NaN matches no key."""
    keys, data = new.attribute("keys_floats", ()), new.node.input[0]
    places = [place for place, key in enumerate(keys) if math.isnan(key)]
    name = next((name for name in _LABEL_TYPES if new.attribute(name)), None)
    if len(places) != 1 or name is None:
        return None
    label = np.array(new.attribute(name)[places[0]], _LABEL_TYPES[name])
    result = new("Where", new("IsNaN", data), label, *new.again(data))
    return new.finish(result, step="Gave the NaN key of {} a test of its own.")


def built_in_locale(new: NodeBuilder) -> Replacement | None:
    """Set StringNormalizer's locale to C.UTF-8.

    C.UTF-8 changes case as the default locale, en_US, does, and needs no language pack.
    """
    if not new.attribute("locale", "en_US").startswith("en_"):
        return None
    step = "Set the locale of {} to C.UTF-8, which Linux has built in. Windows may lack it."
    return new.finish(*new.again(*new.node.input, locale="C.UTF-8"), step=step)
