"""Run all the stages and loops of a program in one call."""

from __future__ import annotations

from vyre.devices.cpu.native.pool import (
    LARGEST_CHUNK,
    launch,
    look_for_signals,
    release_gil,
    retake_gil,
)
from vyre.devices.cpu.native.primitives import c, load, stack, store
from vyre.devices.cpu.native.records import Caller, Item

WORK_OF_A_STAGE = LARGEST_CHUNK // 64


def run_script(table: int, end: int, slots: int, most_words: int) -> int:
    """Called with the GIL. Returns the address of a loop that reached its limit, or else 0."""
    caller = stack(Caller.SIZE)
    c.memset(caller, 0, Caller.SIZE)
    follow(table, end, slots, stack(8 * most_words), caller)
    retake_gil(caller)
    return load(caller + Caller.ENDLESS)


def follow(item: int, end: int, slots: int, words: int, caller: int) -> int:
    """Returns 1 if the program must stop."""
    while item < end:
        following = item + load(item + Item.BYTES)
        if load(item + Item.PROGRAM):
            # Each word is a constant plus the contents of a slot, of which the first is zero.
            for k in range((following - item - Item.SIZE) // 16):
                pair = item + Item.SIZE + 16 * k
                store(words + 8 * k, load(pair) + load(slots + 8 * load(pair + 8)))
            if launch(load(item + Item.PROGRAM), words, caller) or is_interrupted(item, caller):
                return 1
        else:
            steps = 0
            while is_set(item, slots, words):
                if steps == load(item + Item.MAX_STEPS):
                    store(caller + Caller.ENDLESS, item)
                    return 1
                body = item + Item.SIZE
                if follow(body, following, slots, words, caller) or is_interrupted(item, caller):
                    return 1
                steps += 1
        item = following
    return 0


def is_set(loop: int, slots: int, word: int) -> int:
    store(word, 0)
    c.memcpy(word, load(slots + 8 * load(loop + Item.FLAG_SLOT)), load(loop + Item.FLAG_BYTES))
    return load(word) & load(loop + Item.FLAG_MASK)


def is_interrupted(item: int, caller: int) -> int:
    """Many short stages are a long wait too, though none of them polls."""
    store(caller + Caller.WORK, load(caller + Caller.WORK) + WORK_OF_A_STAGE)
    if load(caller + Caller.WORK) >= LARGEST_CHUNK:
        store(caller + Caller.WORK, 0)
        release_gil(caller)
        look_for_signals(caller, load(item + Item.HEED))
    return load(caller + Caller.RAISED)
