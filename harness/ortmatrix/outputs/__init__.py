"""Inputs to run a model on, and whether two runtimes gave the same answer."""
