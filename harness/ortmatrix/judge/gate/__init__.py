"""From the rows' verdicts to accepted results, targets, pins and the exit code."""
