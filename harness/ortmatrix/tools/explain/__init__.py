"""Finding, by experiment, everything that stands between a model and one runtime."""
