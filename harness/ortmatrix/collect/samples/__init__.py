"""Samples to run a model on: read from the user's files, or made from what the graph expects."""
