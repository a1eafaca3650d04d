"""What keeps the farm's rights from jobs, and jobs' secrets from everyone."""
