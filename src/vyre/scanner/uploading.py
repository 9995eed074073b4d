"""Copy blocks of text to a device, each while the one before it is being scanned."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

from vyre.scanner.blocks import Block


def uploaded(device: Any, blocks: Iterator[Block]) -> Generator[Block, None, None]:
    """At least one block, each of whose texts must last while the next is made.

    Closing the generator waits for the copies that are under way.
    """

    def copy(block: Block) -> Block:
        return block._replace(resident=device.array(block.text))

    with ThreadPoolExecutor(1, "vyre upload") as copier:

        def begin(block: Block) -> Callable[[], Block]:
            try:
                return copier.submit(copy_context().run, copy, block).result
            except RuntimeError:  # An executor takes no work once the main thread has ended.
                return partial(copy, block)

        # This copy may wait for the caller's kernels, which Ctrl-C can stop only from this thread.
        current: Callable[[], Block] = partial(Block._make, copy(next(blocks)))
        while True:
            try:
                following = begin(next(blocks))
            except StopIteration:
                break
            except Exception:  # The text before a failure gets its results, as on any device.
                yield current()
                raise
            yield current()
            current = following
        yield current()
