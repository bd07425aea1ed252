"""Rewriting a model for an older runtime, one rewrite a file.

A rewrite changes the model in place and returns a sentence for each thing that it did.
"""


class CannotRewriteError(Exception):
    """The model needs something that the older format has no way to say."""
