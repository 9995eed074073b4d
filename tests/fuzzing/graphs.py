"""Graph files in each format, gzipped or not, and tables in Parquet."""

import gzip
import random
import warnings
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from fuzzing.mutating import changed_bytes, changed_text, steps
from vyre.graph import Graph, read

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


COLUMNS = [[0, 1, 2], [2**63 - 1, -1, 0], ["a", "é", ""], [0.5, 2.0, 1e308], [True, False, True]]
COLUMNS += [
    [b"\xff", b"", b"a"],
    [Decimal("1.5")] * 3,
    [datetime(2020, 1, day) for day in (1, 2, 3)],
]
COLUMNS += [[1, None, 2], [None] * 3, [[1], [], [2, 3]], [{"a": 1}] * 3, [1.0, float("nan"), 2.0]]


def parquet_file(seed):
    import pyarrow as pa
    import pyarrow.parquet

    rng, rows = random.Random(seed), 0 if seed % 50 == 49 else 3
    columns = {name: pa.array(rng.choice(COLUMNS[: rng.choice([1, 4, 99])])) for name in "stw"}
    if columns["s"].type in (pa.int64(), pa.string()) and rng.random() < 0.2:
        columns["s"] = columns["s"].dictionary_encode()
    packing = rng.choice(["none", "snappy", "zstd"])
    pa.parquet.write_table(pa.table(columns)[:rows], "changed.parquet", compression=packing)
    if rng.random() < 0.5:
        (path := Path("changed.parquet")).write_bytes(changed_bytes(rng, path.read_bytes()))
    graph = Graph.from_table("changed.parquet", "s", "t", rng.choice([None, "w"]))
    assert len(graph.labels) == graph.num_nodes <= 2 * graph.num_edges
    return "ran"
