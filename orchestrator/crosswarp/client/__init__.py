"""The client side of a run: submitting it, following it and collecting its files."""
