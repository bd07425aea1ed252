"""The changes that `fix` can make to a model.

A rewrite of a model changes it in place and returns a `Step` for each thing that it did.
A rewrite of a node gets that node as a model of its own, and returns a `Replacement` or None.
"""


class CannotRewriteError(Exception):
    """The model needs something that the older format has no way to say."""
