"""One model on many runtimes."""
