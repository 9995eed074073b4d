"""Graph files in each format, gzipped or not."""

import gzip
import random
import warnings
from pathlib import Path

from fuzzing.mutating import changed_text, steps
from vyre.graph import read

SAMPLES = [
    (".csv", 'Roads\n\nfrom;to;km\nOslo;"New York";1,5\nRome;Oslo;2\n7;Rome;0\n'),
    (".txt", "# Nodes: 3 Edges: 3\n0\t1\n1\t2\n2\t0\n"),
    (".el", "1,2,0.5\n2,3,1e3\n3,1,7\n"),
    (".csv", "Source,Target,Type,Weight\n1,2,Undirected,3\n2,3,Directed,4\n"),
    (".txt", '% sym\n"from" "to"\n"1" "a b" 20\n"2" 20 30\n'),
    (".txt", "# u v\n1 2 {'weight': 3}\n2 3 {'weight': 0.5, 'year': 1}\n"),
    (".gr", "p edge 3 4\ne 1 2\ne 2 3\n"),
    (".mtx", "%%MatrixMarket matrix coordinate real symmetric\n% c\n3 3 2\n2 1 1.5\n3 3 2\n"),
    (".mtx", "%%MatrixMarket matrix coordinate integer general\n3 3 2\n1 2 7\n3 1 2\n"),
    (".gr", "c roads\np sp 3 2\nn 1 5\na 1 2 4\na 3 1 9\n"),
]
KINDS = {
    r"\d+": ["nan", "inf", "-0", "1e999", "0x10", "1.", "+1", "007", "\u0663", "9" * 5000, "#N/A"],
    r"[A-Za-z]+": "pattern complex array hermitian skew-symmetric e p weight source target".split(),
    r'[\t;, "\n]': ["|", '""', "\r", "\r\n", "\xa0", "\ufeff", ",,", "\n\n", "\n#", "\x0c", "\x85"],
}


def graph_file(seed):
    rng = random.Random(seed)
    suffix, text = rng.choice(SAMPLES)
    for _ in steps(rng):
        text = changed_text(rng, text, KINDS)
    data = text.encode("utf-8", "surrogatepass")
    if rng.random() < 0.15:
        data = bytearray(gzip.compress(data, mtime=0))
        data[rng.randrange(len(data))] ^= rng.choice([0, 0, 1, 8, 255])
    Path(name := "changed" + rng.choice([suffix, ""])).write_bytes(data)
    with warnings.catch_warnings(action="ignore", category=UnicodeWarning):
        graph = read(name, rng.choice([None, True, False]))
    assert len(graph.labels) == graph.num_nodes
    return "ran"
