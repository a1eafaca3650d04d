"""Times a matmul over square, skinny and odd shapes, and writes Crosswarp's native form."""

import argparse
import functools
import json
import os
from pathlib import Path

import torch
import triton
import triton.language as tl

SHAPES = {
    "square": [(size, size, size) for size in (512, 1024, 2048, 4096)],
    "skinny": [(rows, 4096, 4096) for rows in (16, 64, 256)],
    "odd": [(size, size, size) for size in (333, 1001, 2047)],
}


@triton.jit
def _tile(a, b, c, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    """`b` comes transposed, which is how fp8 matrix instructions want it."""
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), dtype=tl.float32)
    for start in range(0, K, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * K + inner[None, :], mask=(rows < M) & (inner[None, :] < K), other=0.0)
        right = tl.load(b + columns * K + inner[:, None], mask=(inner[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total.to(tl.float16), mask=(rows < M) & (columns < N))


@triton.jit
def matmul(a, b, c, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    _tile(a, b, c, M, N, K, ROWS, COLUMNS, DEPTH)


@triton.jit
def cutlass_matmul(a, b, c, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    _tile(a, b, c, M, N, K, ROWS, COLUMNS, DEPTH)


def measure(kernel, shape, tiling, dtype):
    (M, N, K), (rows, columns, depth, warps) = shape, tiling
    device = triton.runtime.driver.active.get_active_torch_device()
    a, b = (torch.randn(size, K, device=device).to(dtype) for size in (M, N))
    c = torch.empty(M, N, device=device, dtype=torch.float16)
    grid = (triton.cdiv(M, rows), triton.cdiv(N, columns))
    launch = functools.partial(kernel[grid], a, b, c, M, N, K, rows, columns, depth, num_warps=warps)
    launch()
    expected = a.float() @ b.float().T
    if not (c.float() - expected).norm() < 0.02 * expected.norm():
        return {"error": "The product is wrong."}
    return {"value": triton.testing.do_bench(launch, warmup=5, rep=25, return_mode="median")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiling", default="128,128,64,4", help="a tile's rows, columns and depth, and its warps")
    parser.add_argument("--kernel", default="matmul", choices=["matmul", "cutlass_matmul"])
    parser.add_argument("--dtype", default="float16", choices=["float16", "float8_e4m3fn"])
    args = parser.parse_args()
    kernel, tiling = globals()[args.kernel], [int(size) for size in args.tiling.split(",")]
    torch.manual_seed(0)
    with Path(os.environ["CROSSWARP_RESULTS"], "matmul.jsonl").open("w") as results:
        for family, shapes in SHAPES.items():
            for shape in shapes:
                line = {"name": f"matmul {family}", "params": dict(zip("MNK", shape, strict=True)), "unit": "ms"}
                print(json.dumps(line | measure(kernel, shape, tiling, getattr(torch, args.dtype))), file=results)


if __name__ == "__main__":
    main()
