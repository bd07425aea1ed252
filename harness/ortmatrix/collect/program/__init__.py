"""The user's own program, run on every runtime or recorded."""
