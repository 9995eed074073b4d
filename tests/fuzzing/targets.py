"""Everything that is fuzzed, by name."""

from fuzzing.artifacts import artifact
from fuzzing.egraphs import egraph_file, rule, term
from fuzzing.graphs import graph_file
from fuzzing.kernels import ir_text
from fuzzing.patterns import patterns, scanner

TARGETS = {
    target.__name__: target
    for target in (ir_text, artifact, patterns, scanner, term, rule, egraph_file, graph_file)
}


def named(pair):
    """A target whose seeds are a name and a number, so that one process can serve them all."""
    return TARGETS[pair[0]](pair[1])
