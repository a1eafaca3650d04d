"""A few ordinary Triton kernels, for the demo suite and the compile examples."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    tl.store(out + offsets, tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside), mask=inside)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + offsets, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + offsets, weights / tl.sum(weights, axis=0), mask=inside)


@triton.jit
def rms_norm(x, weight, out, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + offsets, mask=inside, other=0.0)
    scale = tl.rsqrt(tl.sum(row * row, axis=0) / width + eps)
    tl.store(out + offsets, row * scale * tl.load(weight + columns, mask=inside), mask=inside)


@triton.jit
def matmul(a, b, c, M, N, K, TILE: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, K, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + inner[None, :], mask=(rows < M) & (inner[None, :] < K), other=0.0)
        right = tl.load(b + inner[:, None] * N + columns, mask=(inner[:, None] < K) & (columns < N), other=0.0)
        total += tl.dot(left, right)
    tl.store(c + rows * N + columns, total.to(tl.float16), mask=(rows < M) & (columns < N))


@triton.jit
def gated_recurrence(x, gate, out, steps, width, BLOCK: tl.constexpr):
    """The core of linear attention: state = gate * state + x, for each step."""
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    state = tl.zeros((BLOCK,), dtype=tl.float32)
    for step in range(steps):
        offsets = step * width + columns
        state = tl.load(gate + offsets, mask=inside) * state + tl.load(x + offsets, mask=inside)
        tl.store(out + offsets, state, mask=inside)
