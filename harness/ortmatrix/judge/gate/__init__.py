"""What follows from the verdicts: the gate, pins, accepted results. It has no I/O and no words."""
