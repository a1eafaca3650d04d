"""The pages that a head serves, and `crosswarp ui` for embedded history."""
