"""A program whose traces a test can count, and which any runner may run."""

import numpy as np

import vyre as vy
from vyre.dispatch import Arguments
from vyre.lower import Unsuited
from vyre.trace.recording import Kind


class _Runner:
    def __init__(self, run, program):
        self._run, self.program, self.interpreter = run, program, None

    def loaded(self, inputs, device):
        return self

    def run(self, inputs, device=None):
        if self.program.bind(inputs) is None:
            raise Unsuited.of(self.program.name)
        return self._run(self.program, [np.asarray(x) for x in inputs])

    __call__ = run


class Staged:
    """`run` is like `vyre.array.interpret`. With none, programs are compiled as usual."""

    def __init__(self, function, run=None, speculates=True):
        self.function, self.traces, program = function, [], vy.program(function)

        def trace_for(arguments):
            found = program._trace(arguments, Kind.of(arguments.device), speculates)
            self.traces += [] if found.volatile else [found]
            return found

        self.program, program._trace_for = program, trace_for
        if run:
            program._staged._compile = lambda traced: _Runner(run, traced)

    def __call__(self, *args, **keywords):
        return self.program(*args, **keywords)


def traced_call(function, *args):
    """It has the `trace`, and the `inputs` of its program."""
    program = vy.program(function)
    arguments = Arguments(program._parameters, args, {})
    return program._trace_for(arguments).bound(arguments)


def trace(function, *args):
    return traced_call(function, *args).trace
