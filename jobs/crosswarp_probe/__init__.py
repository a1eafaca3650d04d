"""What runs inside a worker. Standard library only, Python 3.9 and later."""
