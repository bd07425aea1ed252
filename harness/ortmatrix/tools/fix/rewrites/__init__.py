"""The changes that `fix` can make to a model.

A rewrite of a model changes it in place and returns a `Step` for each thing that it did.
A rewrite of a node gets it as a one-node model (`alone`), and returns a `Replacement` or None.
"""


class CannotRewriteError(Exception):
    """No rewrite can fix the model, as when it needs a feature that the older opset or IR lacks."""
