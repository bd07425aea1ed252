"""The public matrix.json: its types, and reading, writing and merging it."""
