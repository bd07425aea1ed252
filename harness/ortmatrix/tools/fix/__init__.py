"""Rewriting a model for a runtime that it fails on, and proving the copy."""
