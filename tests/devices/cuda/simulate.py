"""Build generated CUDA C for the host, against fibers.h."""

import hashlib
import os
import subprocess
import threading
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = "VYRE_TEST_KERNELS"  # Names the folder of this run's kernels, which subprocesses share.
FLAGS = ("-std=c++17", "-fPIC", "-pipe", "-w", "-ffp-contract=off", "-fno-exceptions")
# Python has loaded libc and libm already, and reading them would take the linker most of its time.
BARE = ("-nostdlib", "-fno-use-linker-plugin", "-fno-asynchronous-unwind-tables")


def _compiled(source, folder, suffix, *flags) -> Path:
    """It is built once for each text."""
    headers = [(HERE / name).read_text() for name in ("fibers.h", "scheduler.h")]
    name = hashlib.sha256(f"{FLAGS}{flags}{headers}{source}".encode()).hexdigest()
    output = Path(folder) / f"{name[:32]}{suffix}"
    if not output.exists():
        partial = output.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        command = ["g++", *FLAGS, f"-I{HERE}", "-xc++", "-", "-xnone", *flags, "-o", partial]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"g++ refused the generated source:\n{done.stderr}")
        partial.replace(output)
    return output


def _object(name) -> Path:
    # A shadow stack would forbid jumps between fibers.
    flags = "-c", "-O1", "-fvisibility=hidden", "-fcf-protection=none"
    return _compiled((HERE / name).read_text(), os.environ[FOLDER], ".o", *flags)


def build(source: str, folder, flags=BARE) -> Path:
    """A library in `folder` that exports vyre_sim_launch."""
    scheduler = _object("scheduler.cpp")
    return _compiled(
        source, folder, ".so", "-shared", "-includefibers.h", scheduler, *flags, "-lgcc"
    )


def counting_flags():
    """With these, a library also exports vyre_sim_take_counts.

    g++ calls counter.cpp at each access and each basic block, as it would a sanitiser's library.
    """
    calls = "-fsanitize=thread", "-fsanitize-coverage=trace-pc"
    return *BARE, *calls, "--param=tsan-instrument-func-entry-exit=0", _object("counter.cpp")
