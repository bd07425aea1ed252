"""Reading a model without its weights, and writing variants of it."""
