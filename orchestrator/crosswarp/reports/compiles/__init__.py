"""Where a run's compile time went."""
