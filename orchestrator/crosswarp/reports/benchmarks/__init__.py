"""What reports say about measurements, comparisons and step changes."""
