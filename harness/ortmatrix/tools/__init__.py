"""The commands that go on from a verdict: explain, fix and diff."""
