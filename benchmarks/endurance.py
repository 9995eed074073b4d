"""What a long-lived process needs: no growth in memory, and a prompt answer to Ctrl-C."""

from __future__ import annotations

import gc
import itertools
import linecache
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from benchmarks.rows import Row, limited, memory
from benchmarks.suite import Run, Unavailable, WrongResult
from vyre import In, InOut, Out, f32, i32

WORKLOADS = "launches", "compiles", "interrupt"
PEERS = ()
METHOD = """Growth is that of the resident set, after a warm-up that fills vyre's bounded caches.
The launches mix kernels, programs and artifacts, host and resident arrays, changing sizes and
scalars, and faults. The compiles are of distinct kernels, with some programs and scanners, and of
one kernel whose captured constant keeps changing; llvmlite leaks 1.5 kB in each. Ctrl-C is the
longest wait over endless kernels, huge grids, a program, an artifact, a sort, a graph, a scan, an
e-graph and a long compile."""

_PROCESS = Path("/proc/self")
_SIZES = 48
_SIGNAL_AFTER = 0.15
_KERNEL = """
@vy.kernel
def fill(out: InOut[i32]):
    out[vy.global_id()] = {}
"""
_captured = 0


@vy.kernel
def _scale(a: f32, x: In[f32], out: Out[f32]):
    out[vy.global_id()] = a * x[vy.global_id()]


@vy.kernel
def _fill(out: Out[i32]):
    out[vy.global_id()] = _captured


@vy.program
def _total(a, x):
    return vy.ops.sum(a * x)


class Usage(NamedTuple):
    bytes: int
    mappings: int
    threads: int
    descriptors: int
    sources: int


def usage() -> Usage:
    gc.collect()
    pages = int((_PROCESS / "statm").read_text().split()[1])
    mappings = (_PROCESS / "maps").read_text().count("\n")
    threads, descriptors = (len(os.listdir(_PROCESS / name)) for name in ("task", "fd"))
    return Usage(
        pages * os.sysconf("SC_PAGESIZE"), mappings, threads, descriptors, len(linecache.cache)
    )


def growth(step: Callable[[int], None], warm_up: int, count: int) -> Usage:
    """What `count` steps add to the process, after `warm_up` others."""
    for number in range(warm_up):
        step(number)
    before = usage()
    for number in range(warm_up, warm_up + count):
        step(number)
    return Usage(*(now - then for now, then in zip(usage(), before, strict=True)))


def _expect(found: Any, expected: Any) -> None:
    if found != expected:
        raise WrongResult(f"got {found}, not {expected}")


def launch_growth(warm_up: int, count: int) -> Usage:
    artifact = vy.compile(_total, 1.0, np.ones(4, np.float32))

    def step(number: int) -> None:
        # Thousands of sizes, but most calls have one of a few, as they would in a real program.
        size = 1 + (number // 101 if number % 101 == 0 else number // 10 % _SIZES)
        place = vy.device("cpu").array if number % 2 else np.asarray
        a, x, kind = float(number % 997), place(np.ones(size, np.float32)), number // 2 % 5
        if kind == 0:
            with suppress(vy.KernelFault):
                _scale[size + 1](a, x, x)
                raise WrongResult("an index out of range was not a fault")
        elif kind == 1:
            _scale[size](a, x, x)
            _expect(float(x[size - 1]), a)
        else:
            call = (_total, artifact, lambda *args: artifact.submit(*args).result())[kind - 2]
            _expect(float(call(a, x)), a * size)

    return growth(step, warm_up, count)


def compile_growth(warm_up: int, count: int) -> Usage:
    def step(number: int) -> None:
        global _captured
        out, _captured = np.zeros(3, np.int32), number
        if number % 100 == 99:
            out[:] = vy.program(lambda x: x + number)(out)
        elif number % 100 == 49:
            out[:] = number * len(vy.Scanner([f"a{number}b+"]).scan(b"a%dbb" % number))
        else:
            (_fill if number % 4 == 0 else vy.from_source(_KERNEL.format(number)))[3](out)
        _expect(out.tolist(), [number] * 3)

    return growth(step, warm_up, count)


@vy.kernel
def _spin(flag: InOut[i32]):
    while vy.atomic_add(flag, 0, 0):
        pass


@vy.kernel(workgroup=64)
def _spin_together(flag: In[i32]):
    while flag[0] * (vy.group_id() + 1):
        vy.barrier()


@vy.kernel
def _heavy(out: Out[f32]):
    x = f32(vy.global_id())
    out[0] = (x**0.3) ** (x**0.1)


@vy.kernel
def _scatter(out: Out[i32]):
    out[vy.global_id() * 40503 & len(out) - 1] = 1


@vy.program
def _repeat(flag):
    vy.while_loop(flag, lambda: np.add(flag, 0, out=flag), max_steps=1 << 62)


def long_calls(size: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """Calls that are compiled already, bar the last. Each is endless, or is as long as `size`."""
    off, on = np.zeros(1, np.int32), np.ones(1, np.int32)
    artifact = vy.compile(_repeat, off)
    for name, call in {
        "an endless loop": _spin[64],
        "a workgroup kernel": _spin_together[128],
        "a while_loop": _repeat,
        "an artifact": artifact,
        "map": lambda flag: artifact.map([(flag,)] * 3),
        "submit": lambda flag: artifact.submit(flag).result(),
    }.items():
        call(off)
        yield name, partial(call, on)
    _heavy[1](out := np.zeros(1, np.float32))
    yield "a huge grid", partial(_heavy[2**31 - 1], out)
    _scatter[1](cells := np.ones(4 * size, np.int32))
    yield "a grid that misses the caches", partial(_scatter[2**31 - 1], cells)
    keys = np.random.default_rng(0).integers(0, size // 8, size, np.int32)
    graph = vy.graph.Graph.from_edges(keys[: size // 4], keys[-size // 4 :])
    scanner, text = vy.Scanner(["[ab]*a[ab]{20}c"]), keys.astype(np.uint8) % 2 + ord("a")
    rules = [
        vy.egraph.Rule("(+ ?a ?b)", "(+ ?b ?a)"),
        vy.egraph.Rule("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)"),
    ]

    def saturate(nodes: int) -> None:
        terms = vy.egraph.EGraph()
        terms.add("".join(f"(+ x{k} " for k in range(20)) + "y" + ")" * 20)
        terms.saturate(rules, max_iterations=100, max_nodes=nodes // 8)

    for name, call in {
        "a sort": lambda n: vy.ops.argsort(keys[:n]),
        "PageRank": lambda n: vy.graph.pagerank(graph, iterations=1 + n // 1000),
        "a scan": lambda n: scanner.scan(text[:n]),
        "an e-graph": saturate,
    }.items():
        call(size // 1000)
        yield name, partial(call, size)
    steps = "".join(f"\n    out[{k}] += out[out[{k}] & 63] // {k + 3}" for k in range(600))
    texts = (_KERNEL.format(n) + steps for n in itertools.count())
    yield "a compile", lambda: vy.from_source(next(texts))[1](np.zeros(600, np.int32))


def latency(call: Callable[[], object]) -> float:
    """Seconds from a signal to its KeyboardInterrupt. A timer sends it, as that needs no GIL."""
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.perf_counter() + _SIGNAL_AFTER
    with suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, _SIGNAL_AFTER)
        while True:
            call()
    waited = time.perf_counter() - due
    signal.signal(signal.SIGALRM, usual)
    _expect(vy.ops.sum(np.arange(100)), 4950)
    return waited


def rows(run: Run) -> Iterator[Row | str]:
    if not _PROCESS.exists():
        raise Unavailable("it reads Linux's /proc")
    for name, measure, warm_up, count in (
        ("launches", launch_growth, 10_000, 100_000),
        ("compiles", compile_growth, 400, 2000),
    ):
        if name in run.names:
            grown = measure(10, 10) if run.quick else measure(warm_up, count)
            yield limited(f"Memory growth over {count:,} {name}", grown.bytes, 2e6, memory)
            yield (
                f"The {name} added {grown.mappings} mappings, {grown.threads} threads, "
                f"{grown.descriptors} descriptors and {grown.sources} sources in linecache."
            )
    if "interrupt" in run.names:
        calls = itertools.islice(long_calls(1 << 25), 3 if run.quick else None)
        waited, name = max((latency(call), name) for name, call in calls)
        yield limited("Ctrl-C, the longest wait", waited, 1)
        yield f"Ctrl-C took longest in {name}."
