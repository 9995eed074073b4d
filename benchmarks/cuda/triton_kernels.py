"""The work in Triton. PyTorch holds the arrays."""

import torch
import triton
import triton.language as tl

from benchmarks.cuda.torch_kernels import with_torch

_BLOCK, _SUM_BLOCK, _SQUARE, _DEPTH = 1024, 4096, 128, 32


@triton.jit
def _saxpy(a, x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def _hash_mix(keys, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    h = tl.load(keys + i, i < n)
    h = (h ^ (h >> 16)) * 0x85EBCA6B
    h = (h ^ (h >> 13)) * 0xC2B2AE35
    tl.store(out + i, h ^ (h >> 16), i < n)


@triton.jit
def _chain(xs, ys, ws, totals, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(xs + i, i < n, 0.0)
    d = x - tl.load(ys + i, i < n, 0.0)
    terms = (d * d + 1.0) * tl.load(ws + i, i < n, 0.0) - 0.5 * x
    tl.store(totals + tl.program_id(0), tl.sum(terms))


@triton.jit
def _product(a, b, out, n, SQUARE: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr):
    i = (tl.program_id(1) * SQUARE + tl.arange(0, SQUARE))[:, None]
    j = (tl.program_id(0) * SQUARE + tl.arange(0, SQUARE))[None, :]
    total = tl.zeros((SQUARE, SQUARE), tl.float32)
    for first in range(0, n, DEPTH):
        k = first + tl.arange(0, DEPTH)
        left = tl.load(a + i * n + k[None, :], (i < n) & (k[None, :] < n), 0.0)
        right = tl.load(b + k[:, None] * n + j, (k[:, None] < n) & (j < n), 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(out + i * n + j, total, (i < n) & (j < n))


@triton.jit
def _row_softmax(xs, out, n, BLOCK: tl.constexpr):
    first, j = tl.program_id(0) * n, tl.arange(0, BLOCK)
    x = tl.load(xs + first + j, j < n, -float("inf"))
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(out + first + j, weights / tl.sum(weights, 0), j < n)


@triton.jit
def _layer_norm(xs, out, n, BLOCK: tl.constexpr):
    first, j = tl.program_id(0) * n, tl.arange(0, BLOCK)
    x = tl.load(xs + first + j, j < n, 0.0)
    centred = tl.where(j < n, x - tl.sum(x, 0) / n, 0.0)
    tl.store(out + first + j, centred / tl.sqrt(tl.sum(centred * centred, 0) / n + 1e-5), j < n)


def matmul(a, b, precision="ieee"):
    """Of square matrices."""
    out, count = torch.empty_like(a), triton.cdiv(len(a), _SQUARE)
    _product[count, count](a, b, out, len(a), _SQUARE, _DEPTH, precision, num_warps=8)
    return out


def tf32(a, b):
    return matmul(a, b, "tf32")


def _by_rows(kernel, x):
    out = torch.empty_like(x)
    kernel[(len(x),)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out


def row_softmax(x):
    return _by_rows(_row_softmax, x)


def layer_norm(x):
    return _by_rows(_layer_norm, x)


def saxpy(a, x, y):
    out = torch.empty_like(x)
    _saxpy[(triton.cdiv(len(x), _BLOCK),)](a, x, y, out, len(x), _BLOCK)
    return out


def hash_mix(keys):
    out = torch.empty_like(keys)
    _hash_mix[(triton.cdiv(len(keys), _BLOCK),)](keys, out, len(keys), _BLOCK)
    return out


def chain(x, y, w):
    totals = x.new_empty(triton.cdiv(len(x), _SUM_BLOCK))
    _chain[(len(totals),)](x, y, w, totals, len(x), _SUM_BLOCK, num_warps=8)
    return totals.sum()


def side(name, inputs):
    return with_torch(globals()[name], inputs)
