"""Read what NVIDIA's assembler made of a kernel, with NVIDIA's tools, which need no GPU."""

import re
import struct
import subprocess
import tempfile
from collections import Counter
from importlib.metadata import files
from itertools import islice
from typing import NamedTuple

_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(@!?\w+ )?\s*([\w.]+)([^;]*);")
_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}
_INSTRUCTION_BYTES, _EXECUTABLE = 16, 4


class Resources(NamedTuple):
    registers: int
    # For each thread: spilled registers, and local arrays that are not kept in registers.
    local_bytes: int


class Loads(NamedTuple):
    """From global memory, in bytes for each thread."""

    widest: int
    # The most that it asks for before it uses any of it.
    in_flight: int


def _run(tool, option, contents):
    (path,) = (path.locate() for path in files(f"nvidia-cuda-{tool}") if path.name == tool)
    with tempfile.NamedTemporaryFile() as file:
        file.write(contents)
        file.flush()
        return subprocess.check_output([path, option, file.name], text=True)


def resources(cubin):
    found = re.search(r"REG:(\d+) STACK:(\d+)", _run("cuobjdump", "--dump-resource-usage", cubin))
    return Resources(*map(int, found.groups()))


def instructions(cubin):
    """How many there are of each name."""
    listing = _run("nvdisasm", "--print-code", cubin)
    return Counter(name for _, name, _ in _INSTRUCTION.findall(listing))


def _code(cubin):
    """The executable sections of an ELF file."""
    table, size, count = struct.unpack_from("<Q10xHH", cubin, 40)
    sections = (struct.unpack_from("<8xQ8xQQ", cubin, table + k * size) for k in range(count))
    return b"".join(cubin[at : at + n] for flags, at, n in sections if flags & _EXECUTABLE)


def loads(cubins, arch):
    """For each cubin. They share one run of nvdisasm, which takes half a second to start."""
    codes = list(map(_code, cubins))
    listing = _run("nvdisasm", f"--binary={arch.replace('sm_', 'SM')}", b"".join(codes))
    found, counts = _INSTRUCTION.findall(listing), [len(c) // _INSTRUCTION_BYTES for c in codes]
    assert len(found) == sum(counts)
    remaining = iter(found)
    return [_loads(islice(remaining, count)) for count in counts]


def _loads(instructions):
    """Follows the instructions in their order, as if no conditional branch were taken."""
    widest = most = 0
    pending = []  # The registers and bytes of each load that nothing has waited for.
    for condition, name, operands in instructions:
        opcode, *modifiers = name.split(".")
        registers = [int(number) for number in re.findall(r"\bR(\d+)", operands)]
        if opcode in ("BRA", "EXIT", "RET") and not condition and not re.search(r"P\d", operands):
            pending = []
        read = registers[1:] if opcode == "LDG" else registers
        while any(not targets.isdisjoint(read) for targets, _ in pending):
            del pending[0]
        if opcode == "LDG":
            size = next((_BYTES[each] for each in modifiers if each in _BYTES), 4)
            pending.append((set(range(registers[0], registers[0] + -(-size // 4))), size))
            widest, most = max(widest, size), max(most, sum(size for _, size in pending))
    return Loads(widest, most)
