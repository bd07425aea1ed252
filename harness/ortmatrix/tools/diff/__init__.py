"""What a new export changes against an old one."""
