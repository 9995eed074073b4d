"""Try inputs in a child process, which is replaced if one of them kills it.

A target is a function of a seed. It returns a word for how far its input got, or raises a vy.Error.
Anything else is a finding: another exception, a crash, or passing the cap on time or memory.
"""

import multiprocessing
import os
import resource
import signal
import tempfile
import time
import traceback
from contextlib import contextmanager
from typing import NamedTuple

import vyre as vy

LONGEST_MESSAGE = 20_000  # With every character escaped.


class Caps(NamedTuple):
    seconds: float = 30  # Of CPU time for one input, which may be the first to need a kernel.
    bytes: int = 2 << 30


class Outcome(NamedTuple):
    seed: object
    verdict: str  # A target's word, an error's code, or "FINDING".
    seconds: float = 0
    detail: str = ""


class Endless(BaseException):
    """A valid program may loop for ever, which is no finding."""


@contextmanager
def patience(seconds):
    """Interrupts Python code, such as the reference device's, with Endless."""

    def give_up(*_):
        raise Endless

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.1)  # Again, if a finaliser swallows it.
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def check_shown(text):
    """Whatever the input held, what is shown of it cannot drive a terminal."""
    assert text.replace("\n", "").isprintable(), ascii(text[:500])


def _verdict(target, seed):
    try:
        return target(seed)
    except Endless:
        return "endless"
    except vy.Error as error:
        if error.__cause__ is not None or error.code == "VY0603":
            raise  # A last resort caught it, or it reached the cap on memory.
        check_shown(shown := str(error))
        assert error.fix and len(shown) <= LONGEST_MESSAGE, shown[:500]
        return error.code


def _child(target, seeds, caps, folder, pipe):
    os.chdir(folder)
    os.environ |= {"VYRE_NUM_THREADS": "2", "OMP_NUM_THREADS": "1"}  # Stacks count as memory.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    resource.setrlimit(resource.RLIMIT_DATA, (caps.bytes, caps.bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for seed in seeds:
        began = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, caps.seconds)  # With no handler, it ends the process.
        try:
            verdict, detail = _verdict(target, seed), ""
        except Exception:
            verdict, detail = "FINDING", ascii(traceback.format_exc(-4)[-3000:])
        pipe.send(Outcome(seed, verdict, time.process_time() - began, detail.replace("\\n", "\n")))


def outcomes(target, seeds, caps=Caps()):  # noqa: B008
    """The outcome of each seed, in order."""
    context = multiprocessing.get_context("spawn")
    while seeds:
        ours, theirs = context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as folder, ours:
            child = context.Process(target=_child, args=(target, seeds, caps, folder, theirs))
            child.start()
            theirs.close()
            try:
                while seeds and ours.poll(10 * caps.seconds + 60):
                    yield ours.recv()
                    seeds = seeds[1:]
            except EOFError:
                child.join()
            finally:
                child.kill()
                child.join()
        if seeds:
            is_slow = child.exitcode == -signal.SIGPROF
            cause = "it ran out of time" if is_slow else f"it ended with status {child.exitcode}"
            yield Outcome(seeds[0], "FINDING", 0, cause)
            seeds = seeds[1:]
