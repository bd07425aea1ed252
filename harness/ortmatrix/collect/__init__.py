"""Collecting evidence: samples, a baseline, and what each runtime does with them."""
