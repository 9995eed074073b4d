"""Confirm the marks of a gram sieve: find the strings that have each one's gram, and compare them.

The hash of a gram picks a bucket of entries, and an entry's key turns most places away before its
string is read. grams.py builds the index.
"""

from __future__ import annotations

from typing import Any

from vyre import ctz, func, i32, u32, unpack
from vyre.library import Int32
from vyre.scanner.filter.atoms import LENGTH, WORDS, peek, try_record

# A sieve's part of the table has a factor for each word of a gram, and then these fields. FOLD has
# the bits that are set in every word before it is hashed. TEDDY is 0 unless a CPU uses teddy.py.
# ALPHABET is where alphabet.py has its part.
FACTORS = 4
FOLD, GRAM, STRIDE, SLOTS, SLOT_BITS, BUCKETS, BUCKET_BITS, SCREEN = range(FACTORS, 12)
TEDDY, ALPHABET = 12, 13
# An entry of a bucket names a record. Its key is its gram's hash, plus the string's four bytes that
# lie `NEXT` from the gram, if it has four. With a negative record it stands for a list of that many
# entries, in order of their strings, which starts at `NEXT`; there, `NEXT` leads to a prefix.
KEY, OFFSET, RECORD, NEXT, ENTRY = range(5)


@func
def _precedes(text: Any, start: Int32, records: Any, record: Int32, fold: Int32) -> bool:
    """Whether a record's string sorts before the text from `start`, or is a prefix of it."""
    length = records[record + LENGTH]
    for k in range(0, length, 4):
        own = records[record + WORDS + Int32(k >> 1)] | fold
        other = peek(text, start + Int32(k)) | fold
        if own != other:
            shift = ctz(own ^ other) & 24
            is_less = (own >> shift & 255) < (other >> shift & 255)
            return bool(Int32(k) + (shift >> 3) >= length or is_less)
    return True


@func
def _search(text: Any, start: Int32, table: Any, entry: Int32, fold: Int32) -> Int32:
    """The last of the sorted entries that precedes the text, or 0. It leads to its prefixes."""
    first, low, high = table[entry + NEXT], Int32(0), -table[entry + RECORD]
    while low < high:
        middle = (low + high) >> 1
        if _precedes(text, start, table, table[first + ENTRY * middle + RECORD], fold):
            low = middle + 1
        else:
            high = middle
    return Int32(first + ENTRY * (low - 1) if low > 0 else 0)


@func
def hash_at(text: Any, at: Int32, table: Any, sieve: Int32) -> Int32:
    hash, fold = Int32(0), table[sieve + FOLD]
    if at <= len(text) - 4 * FACTORS:
        for k in (3, 2, 1, 0):
            hash += (unpack(i32, text, at + 4 * k) | fold) * table[sieve + k]
    else:
        for k in range(FACTORS):
            hash += (peek(text, at + Int32(4 * k)) | fold) * table[sieve + k]
    return hash


@func
def bucket_of(table: Any, sieve: Int32, hash: Int32) -> tuple[Int32, Int32]:
    """Where the entries for a hash begin and end."""
    bucket = table[sieve + BUCKETS] + Int32(u32(hash) >> (-table[sieve + BUCKET_BITS] & 31))
    return table[bucket], table[bucket + 1]


@func
def may_be_entry(text: Any, at: Int32, hash: Int32, table: Any, entry: Int32, fold: Int32) -> Any:
    key, word = table[entry + KEY], peek(text, max(at + table[entry + NEXT], 0)) | fold
    return (key == hash + word) | (key == hash)


@func
def try_entry(
    text: Any, bounds: Any, table: Any, fold: Int32, at: Int32, entry: Int32, hits: Any
) -> bool:
    """Add the entry's strings that have their gram at `at`. Returns whether there was room."""
    start, is_list, has_room = at - table[entry + OFFSET], table[entry + RECORD] < 0, True
    if is_list and start >= 0:
        entry = _search(text, start, table, entry, fold)
    while entry != 0 and start >= 0 and has_room:
        record, entry = table[entry + RECORD], table[entry + NEXT] if is_list else 0
        has_room = try_record(text, bounds, table, record, start, hits)
    return has_room
