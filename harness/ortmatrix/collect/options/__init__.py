"""What a user can choose about a scan, and the checks on each choice."""
