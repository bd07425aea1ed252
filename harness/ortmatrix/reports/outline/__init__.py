"""What an answer says, in the order in which every format says it."""
