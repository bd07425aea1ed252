"""Holding one runtime's outputs against a baseline's. It observes; policy/ concludes."""
