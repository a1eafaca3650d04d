"""A file for each kind of page. A view reads the store, in a thread, and names a template and its data."""
