"""The arithmetic of comparing outputs. Nothing here starts a runtime."""
