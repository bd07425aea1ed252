"""Drawing results, one format a file. Nothing here measures or judges."""
