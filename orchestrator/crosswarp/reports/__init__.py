"""A run's result, written for people and for other tools."""
