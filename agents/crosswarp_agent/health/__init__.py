"""Whether each card is fit to be given tests, and who is to blame when a test fails on it."""
