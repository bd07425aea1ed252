"""From evidence to verdicts, cautions, pins and the exit code. No I/O, no clock, no sentences."""
