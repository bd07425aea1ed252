"""What one command holds while it runs: the cache, scratch space, processes, progress."""
