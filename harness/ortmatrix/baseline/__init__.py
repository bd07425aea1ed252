"""The baseline: which runtime it is, which samples it runs, and how noisy its outputs are."""
