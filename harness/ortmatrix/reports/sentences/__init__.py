"""The sentences that go into matrix.json."""
