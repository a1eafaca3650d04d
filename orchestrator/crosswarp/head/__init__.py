"""The head: its API, its coordinator and the decisions that they make."""
