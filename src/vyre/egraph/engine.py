"""An e-graph's place, and how its device's schedule divides its work. No result depends on that."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import vyre as vy
from vyre import i32
from vyre.library import MAX_ELEMENTS, Place, on_host, runs


class Engine(Place):
    def __init__(self, device: Any) -> None:
        super().__init__(None if device is None else vy.device(device))
        self.plan = self.schedule(MAX_ELEMENTS)
        self.most_small = self.plan.narrow // 2  # Rows and ids together.
        maker: Any = np if self.device.capabilities.shares_host_memory else self.device
        self.ints, self.cleared = partial(maker.empty, dtype=i32), partial(maker.zeros, dtype=i32)

    def copy(self, source: Any, target: Any) -> None:
        if isinstance(target, np.ndarray):
            target[...] = source
        elif len(source):
            target.copy_from(source)

    def counters(self, struct: Any) -> Any:
        """A `struct` whose fields are arrays of one zero."""
        return struct._make(map(self.cleared, [1] * len(struct._fields)))

    def counted(self, counters: Any) -> Any:
        """The same struct, with the numbers that kernels have left in it."""
        arrays = counters if type(counters[0]) is np.ndarray else self.device.run(read=counters)
        return counters._make(map(np.ndarray.item, arrays))

    def element(self, array: Any, k: int) -> int:
        return int(on_host(array[k]))

    def divide(self, count: int, is_heavy: bool = False) -> tuple[int, int]:
        """A grid for `count` items, and each invocation's run. Most items are a few accesses."""
        least = self.plan.grain if is_heavy else self.plan.grain**2
        run = max(least, runs(count, 4 * self.plan.lanes))
        return runs(count, run), run

    def narrow(self, rows: int) -> int:
        """The steps that one lane takes in the time that all lanes need to pass over the `rows`."""
        return 4 * (rows + self.plan.launch) // self.plan.lanes

    def is_small(self, rows: int, ids: int) -> bool:
        """Whether one lane rebuilds a whole graph before the passes could be launched."""
        return rows + ids <= self.most_small
