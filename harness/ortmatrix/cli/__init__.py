"""The command lines. Parsers import nothing heavy, so that --help is instant."""
