"""The streaming work in Triton. PyTorch holds the arrays."""

import torch
import triton
import triton.language as tl

from benchmarks.cuda.torch_kernels import with_torch

_BLOCK, _SUM_BLOCK = 1024, 4096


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
