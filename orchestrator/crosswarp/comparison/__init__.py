"""Comparing lanes with their baselines, with other runs, and with their own past."""
