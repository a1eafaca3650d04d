# Two tilings of one matmul. Neither wins on every shape, and their mean would hide that.
name: tilings
source: {path: benchmarks}
variants:
  small: {bench: "python matmul.py --tiling 64,64,64,4"}
  large: {bench: "python matmul.py --tiling 128,256,64,8"}
baseline: small
