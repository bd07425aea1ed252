"""Filling the table of facts for one runtime, with all that the judge asks for."""
