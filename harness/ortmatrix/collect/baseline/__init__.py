"""The baseline: which runtime it is, which samples it runs, and what those do not reach."""
