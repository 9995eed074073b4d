"""Run the conformance suite's random kernels through the optimiser."""

import vyre as vy
from vyre.conform import compare, generator
from vyre.optimiser.outcome import Verdict


def verdicts(artifact):
    return [entry.verdict for entry in artifact._options.optimiser.saved.values()]


def launcher(kernel, grid):
    """A program of one launch."""
    return vy.program(lambda *args: kernel[grid](*args))


def check_kernel(seed, device):
    """Returns whether the kernel was rewritten."""
    case = generator.generate(seed, vy.device(device).capabilities)
    kernel, (args, found) = vy.from_source(case.source), case.allocate()
    constants = {k: v for k, v in enumerate(args) if isinstance(v, int)}

    @vy.program
    def launch(*given):
        kernel[case.grid](*(constants.get(k, value) for k, value in enumerate(given)))

    args = [0 if k in constants else value for k, value in enumerate(args)]
    with vy.device(device):
        artifact = vy.compile(launch, *args)
        try:
            artifact(*args)
        except vy.KernelFault as fault:
            found = fault
    assert not compare.differences(compare.run(case, "reference"), found), f"seed {seed}\n{case}"
    return Verdict.REWRITTEN in verdicts(artifact)


def rewritten(artifact):
    """The one kernel that the optimiser changed."""
    (text,) = (entry.ir for entry in artifact._options.optimiser.saved.values() if entry.ir)
    return vy.ir.parse(text)
