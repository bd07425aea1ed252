"""One file a command, each with a `run(arguments)` that returns the exit code."""
