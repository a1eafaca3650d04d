"""`crosswarp doctor`: why this host cannot join a farm, or cannot see its cards."""
