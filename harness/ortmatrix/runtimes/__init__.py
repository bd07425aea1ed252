"""Which runtimes exist, which a selector means, and an environment for each."""
