"""Job files: from YAML text to the lanes of a run."""
