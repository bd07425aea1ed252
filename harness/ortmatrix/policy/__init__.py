"""What follows from the evidence: verdicts, the gate, pins, remedies. No I/O happens here."""
