"""What runs inside a lease's Ray actor."""
