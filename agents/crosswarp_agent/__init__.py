"""One GPU host: its cards, workspaces and workers."""
