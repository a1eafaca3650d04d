# What a debug switch that was left on costs, and in which stages. It needs Triton, and no GPU.
name: debug-setting
source: {path: kernels}
gpus: [rtx4090]
compile:
  kernels:
    - kernel: kernels.py::matmul
      signature: {a: "*fp16", b: "*fp16", c: "*fp16", M: i32, N: i32, K: i32}
      constants: {TILE: [32, 64], BLOCK_K: [16, 32, 64]}
    - kernel: kernels.py::softmax
      signature: {x: "*fp32", out: "*fp32", width: i32}
      constants: {BLOCK: [256, 1024, 4096]}
variants:
  stock: {}
  dumping: {env: {MLIR_ENABLE_DUMP: 1, MLIR_DUMP_PATH: /dev/null}}
baseline: stock
