"""The sentences that go into matrix.json and into the answers of the tools."""
