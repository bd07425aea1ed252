"""The one judge: from a table of facts and the rules to a verdict. It is pure."""
