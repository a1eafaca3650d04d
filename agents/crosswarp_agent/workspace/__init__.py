"""A lane's source and interpreter, made ready on this host."""
