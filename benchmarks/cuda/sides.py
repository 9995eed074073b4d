"""One piece of work as vyre and as each peer does it, on arrays of their own."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from benchmarks.cuda import Missing
from benchmarks.cuda.timing import Waits, copy_seconds, device_seconds, host_seconds
from benchmarks.rows import Row, beside, speed
from benchmarks.suite import Run, WrongResult

STREAMING = 0.9  # The target, as a share of a copy's bandwidth.


class Side(NamedTuple):
    call: Callable[[], Any]  # Queues the work, and returns the array that will hold its result.
    fetch: Callable[[Any], Any]
    stream: int = 0

    def result(self) -> Any:
        return self.fetch(self.call())

    def seconds(self, run: Run) -> tuple[float, str]:
        """The device's time, or else the whole call's, with the words that say so."""
        try:
            return device_seconds(self.call, self.stream, run), ""
        except Waits:
            return host_seconds(self.call, run), ", with the host"


def placed(args: Sequence[Any], upload: Callable[[Any], Any]) -> list[Any]:
    return [upload(value) if isinstance(value, np.ndarray) else value for value in args]


def ours(function: Callable[..., Any], *args: Any) -> Side:
    device = vy.device("cuda")
    resident = placed(args, device.array)
    return Side(lambda: function(*resident), np.asarray, device.backend.interop.stream)


def with_cupy(function: Callable[..., Any], *args: Any) -> Side:
    """`function` takes the library first."""
    import cupy

    resident = placed(args, cupy.asarray)
    return Side(lambda: function(cupy, *resident), cupy.asnumpy)


def in_python(module: str, name: str, inputs: Sequence[Any]) -> Side:
    """One of the kernels in that module, which needs PyTorch."""
    return import_module(f"benchmarks.cuda.{module}").side(name, inputs)


def small_numbers(count: int, seed: int = 0) -> Any:
    """Floats whose sums stay far below 2**24, and so are exact in any order."""
    return np.random.default_rng(seed).integers(-1, 2, count, np.int8).astype(np.float32)


def agreeing(
    work: str,
    our: Side,
    makers: Mapping[str, Callable[[], Side]],
    tolerance: float = 0,
) -> Generator[Missing, None, dict[str, Side]]:
    """The peers that can run here, compiled, once each is seen to give vyre's result."""
    found, peers = our.result(), {}
    for peer, make in makers.items():
        try:
            side = make()
            theirs = side.result()
        except Exception as error:  # Peers fail in ways of their own, and none may cost the rest.
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            yield Missing(f"{peer} could not run {work}: {type(error).__name__}: {reason}.")
            continue
        same = np.abs(found - theirs) <= tolerance if tolerance else found == theirs
        if wrong := same.size - np.count_nonzero(same):
            raise WrongResult(f"{work}: {wrong:,} of {same.size:,} results differ from {peer}'s")
        peers[peer] = side
    return peers


def on_the_device(
    work: str, our: Side, peers: Mapping[str, Side], at_least: float | None, run: Run
) -> Row:
    """The target is for the quickest peer."""
    times = sorted((*side.seconds(run), peer) for peer, side in peers.items())
    ours, how = our.seconds(run)
    return beside(work + how, ours, {peer + how: taken for taken, how, peer in times}, at_least)


def with_the_host(
    work: str, our: Callable[[], object], peers: Mapping[str, Callable[[], object]], run: Run
) -> Row:
    theirs = {peer: host_seconds(call, run) for peer, call in peers.items()}
    return beside(f"{work}, with the host", host_seconds(our, run), theirs)


def bandwidth(work: str, our: Side, moved: int, run: Run) -> Row:
    (ours, how), copy = our.seconds(run), copy_seconds(moved, run)
    costs = ours / moved, {"a copy": copy / moved}
    return beside(f"Bandwidth of {work}{how}", *costs, STREAMING, speed)
