"""The head and the command line."""
