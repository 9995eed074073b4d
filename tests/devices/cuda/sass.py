"""Read what NVIDIA's assembler made of a kernel, with NVIDIA's tools, which need no GPU."""

import re
import subprocess
import tempfile
from collections import Counter
from importlib.metadata import files
from typing import NamedTuple

_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(@!?\w+ )?\s*([\w.]+)([^;]*);")
_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


class Resources(NamedTuple):
    registers: int
    # For each thread: spilled registers, and local arrays that are not kept in registers.
    local_bytes: int


class Loads(NamedTuple):
    """From global memory, in bytes for each thread."""

    widest: int
    # The most that it asks for before it uses any of it.
    in_flight: int


def _run(tool, option, cubin):
    (path,) = (path.locate() for path in files(f"nvidia-cuda-{tool}") if path.name == tool)
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([path, option, file.name], text=True)


def resources(cubin):
    found = re.search(r"REG:(\d+) STACK:(\d+)", _run("cuobjdump", "--dump-resource-usage", cubin))
    return Resources(*map(int, found.groups()))


def instructions(cubin):
    """How many there are of each name."""
    listing = _run("nvdisasm", "--print-code", cubin)
    return Counter(name for _, name, _ in _INSTRUCTION.findall(listing))


def loads(cubin):
    """Follows the instructions in their order, as if no conditional branch were taken."""
    listing = _run("nvdisasm", "--print-code", cubin)
    widest = most = 0
    pending = []  # The registers and bytes of each load that nothing has waited for.
    for condition, name, operands in _INSTRUCTION.findall(listing):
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
