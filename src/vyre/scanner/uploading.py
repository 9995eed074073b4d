"""Copy a long text to a device block by block, each while the one before it is being scanned."""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from vyre.scanner.annotations import HostArray
from vyre.scanner.blocks import Block


def uploaded(device: Any, text: HostArray, size: int, margin: int) -> Generator[Block, None, None]:
    """Blocks of resident text. Closing the generator waits for the copy that is under way."""

    def copy(offset: int) -> Block:
        part = device.array(text[offset : offset + size + margin])
        return Block(part, np.array([0, len(part)]), min(size, len(part)), offset)

    with ThreadPoolExecutor(1, "vyre upload") as copier:
        block = copy(0)
        following: Callable[[], Block]
        for offset in range(size, len(text), size):
            try:
                following = copier.submit(copy_context().run, copy, offset).result
            except RuntimeError:  # An executor takes no work once the main thread has ended.
                following = partial(copy, offset)
            yield block
            block = following()
        yield block
