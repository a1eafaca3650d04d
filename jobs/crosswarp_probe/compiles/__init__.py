"""Recording Triton's compiles, and repeating them with no card. Triton is imported only inside functions."""
