"""The answers of explain, fix and diff, in words."""
