"""Talking to a probe: what is asked, what comes back, and remembering it."""
