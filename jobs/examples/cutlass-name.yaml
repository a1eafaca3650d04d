# ptxas is reported to optimise a kernel differently if its name has "cutlass" in it. This runs one fp8 matmul
# under both names. It needs an NVIDIA card with fp8, such as an H100 or an RTX 4090.
name: cutlass-name
source: {path: benchmarks}
gpus: nvidia
variants:
  own-name: {bench: "python matmul.py --dtype float8_e4m3fn --tiling 128,128,128,4"}
  cutlass: {bench: "python matmul.py --dtype float8_e4m3fn --tiling 128,128,128,4 --kernel cutlass_matmul"}
baseline: own-name
