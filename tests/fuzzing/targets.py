"""Everything that is fuzzed, by name."""

from fuzzing.artifacts import artifact, rich_artifact
from fuzzing.egraphs import constants, egraph_file, rule, term
from fuzzing.graphs import graph_file, parquet_file
from fuzzing.kernels import ir_text
from fuzzing.patterns import patterns, scanner
from fuzzing.scans import compressed_file, history, ignore_file, marked_file, rule_file

TARGETS = {
    target.__name__: target
    for target in (
        *(ir_text, artifact, rich_artifact, patterns, scanner),
        *(term, rule, constants, egraph_file, graph_file, parquet_file),
        *(compressed_file, marked_file, ignore_file, rule_file, history),
    )
}


def named(pair):
    """A target whose seeds are a name and a number, so that one process can serve them all."""
    return TARGETS[pair[0]](pair[1])
