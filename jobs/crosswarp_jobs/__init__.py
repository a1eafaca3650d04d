"""The shared vocabulary: job files, GPU types, events and results."""
