# One matmul over a tile sweep, built for four cards on a machine that needs none of them.
# Intel's native stage needs ocloc: see docs/compile-jobs.md.
name: compile-matrix
source: {path: kernels}
gpus: [a770, bmg, pvc, rtx4090]
reference: rtx4090
# Intel's build of Triton has the NVIDIA back end too, so every column uses one compiler version.
requirements: [triton-xpu==3.3.0b1, setuptools]
compile:
  kernels:
    - kernel: kernels.py::matmul
      signature: {a: "*fp16", b: "*fp16", c: "*fp16", M: i32, N: i32, K: i32}
      constants: {TILE: [32, 64, 128], BLOCK_K: 32}
      options: {num_warps: 4}
