"""Scripts that load a vendor's library and print one line of JSON. Each runs alone, and imports nothing of ours."""
