"""Which lane gets which card."""
