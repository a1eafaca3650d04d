# A matmul against itself. A true comparison finds no outlier, so this also shows how quiet a card is.
name: same-kernel
source: {path: benchmarks}
bench: python matmul.py
variants:
  first: {}
  second: {}
baseline: first
fail_on: slower
