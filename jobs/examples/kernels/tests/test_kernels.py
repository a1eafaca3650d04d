"""Each kernel against torch. Nothing here knows about Crosswarp."""

import kernels
import pytest
import torch
import triton

DEVICE = "cuda" if torch.cuda.is_available() else "xpu" if torch.xpu.is_available() else "cpu"


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE, dtype)


@pytest.mark.parametrize("n", [1, 1000, 4097])
def test_add(n):
    x = random(n)
    y, out = x.cos(), torch.empty_like(x)
    kernels.add[(triton.cdiv(n, 256),)](x, y, out, n, BLOCK=256)
    torch.testing.assert_close(out, x + y)


@pytest.mark.parametrize(("rows", "width"), [(4, 64), (7, 781)])
def test_softmax(rows, width):
    x = random(rows, width)
    out = torch.empty_like(x)
    kernels.softmax[(rows,)](x, out, width, BLOCK=triton.next_power_of_2(width))
    torch.testing.assert_close(out, x.softmax(dim=1))


@pytest.mark.parametrize(("rows", "width"), [(3, 128), (5, 300)])
def test_rms_norm(rows, width):
    x, weight = random(rows, width), random(width)
    out = torch.empty_like(x)
    kernels.rms_norm[(rows,)](x, weight, out, width, 1e-6, BLOCK=triton.next_power_of_2(width))
    torch.testing.assert_close(out, x * (x.square().mean(dim=1, keepdim=True) + 1e-6).rsqrt() * weight)


@pytest.mark.parametrize("tile", [32, 64])
@pytest.mark.parametrize(("m", "n", "k"), [(64, 64, 64), (100, 37, 70)])
def test_matmul(m, n, k, tile):
    a, b = random(m, k, dtype=torch.float16), random(k, n, dtype=torch.float16)
    c = torch.empty(m, n, dtype=torch.float16, device=DEVICE)
    kernels.matmul[(triton.cdiv(m, tile), triton.cdiv(n, tile))](a, b, c, m, n, k, TILE=tile, BLOCK_K=32)
    torch.testing.assert_close(c.float(), a.float() @ b.float(), atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize(("steps", "width"), [(16, 32), (33, 100)])
def test_gated_recurrence(steps, width):
    x = random(steps, width)
    gate, out = x.flip(0).sigmoid(), torch.empty_like(x)
    kernels.gated_recurrence[(triton.cdiv(width, 64),)](x, gate, out, steps, width, BLOCK=64)
    state = torch.zeros_like(x[0])
    for step in range(steps):
        state = gate[step] * state + x[step]
        torch.testing.assert_close(out[step], state)
