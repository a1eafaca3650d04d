"""SQLite: the only truth about runs and agents."""
