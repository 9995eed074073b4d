"""examples/gpt2.py, beside NumPy running the same function."""

from __future__ import annotations

import os
import runpy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from benchmarks import machine
from benchmarks.probes import ROOT, timed
from benchmarks.rows import Row, beside, duration, speed
from benchmarks.suite import Run, Unavailable, WrongResult

_EXAMPLE = runpy.run_path(str(ROOT / "examples" / "gpt2.py"))
_MODELS = {"gpt2": "openai-community/gpt2", "distilgpt2": "distilbert/distilgpt2"}
_TEXT, _TOKENS = "A compiler that sees the whole of a program is able to", 32
_OVER_NUMPY, _OF_BANDWIDTH = 1.5, 0.85

WORKLOADS = tuple(_MODELS)
PEERS = ()
METHOD = f"""
`generate` of `examples/gpt2.py` adds {_TOKENS} tokens to a short text, in `f32` on all the cores,
and gives NumPy's tokens. The time for a token includes its share of reading the text. Each token
reads every weight once, so its second peer is the quicker of two plain reads of as many bytes: the
largest element, with a thread for each core, and OpenBLAS's product with a vector. Either of the
two ratios may meet the target.
"""


def _reading(nbytes: int, run: Run) -> float:
    """The seconds that this machine needs to read so many bytes."""
    matrix, vector = np.ones((nbytes // 4096, 1024), np.float32), np.ones(1024, np.float32)
    shares = np.array_split(matrix.view(np.uint32), machine.usable_cores())
    with ThreadPoolExecutor(len(shares)) as threads:
        largest = run.best(lambda: list(threads.map(np.max, shares)))
    return min(largest, run.best(lambda: matrix @ vector))


def rows(run: Run) -> Iterator[Row | str]:
    os.environ["VYRE_NUM_THREADS"] = str(machine.usable_cores())  # OpenBLAS takes them all.
    for name in run.names:
        try:
            model, tokenizer = _EXAMPLE["load"](_MODELS[name])
        except (HfHubHTTPError, LocalEntryNotFoundError):
            raise Unavailable(f"{_MODELS[name]} cannot be had from the Hugging Face hub.") from None
        args = model, np.array(tokenizer.encode(_TEXT).ids), 2 if run.quick else _TOKENS
        program = _EXAMPLE["generate"]
        ours, theirs = partial(program, *args), partial(program.__wrapped__, *args)
        tokens, first = timed(ours)
        if not np.array_equal(tokens, theirs()):
            raise WrongResult(f"{name}: the tokens differ from NumPy's")
        token, numpy = run.best(ours) / len(tokens), run.best(theirs) / len(tokens)
        layers = [array for part in _EXAMPLE["PARTS"] for array in model[part]]
        nbytes = sum(array.nbytes for array in (model["words"], *layers))
        read = _reading(nbytes, run)
        row = beside(f"{name}, a token", token, {"NumPy": numpy, "reading the weights": read})
        is_met = numpy / token >= _OVER_NUMPY or read / token >= _OF_BANDWIDTH
        yield row.judged(f"at least {_OVER_NUMPY}x / {_OF_BANDWIDTH}x", is_met)
        bandwidth = speed(token / nbytes)
        yield f"The first call of {name} takes {duration(first)}, and later ones read {bandwidth}."
