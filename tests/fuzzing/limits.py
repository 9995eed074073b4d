"""Each limit of docs/reference/limits.md as a function of a size, which checks its own result.

It must work at the limit, and be refused one past it. The values here are the documented ones, and
are not read from the source.
"""

import gzip
import io
import json
import lzma
import math
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from fixtures import files
from kernel_text import kernel

import vyre as vy
from fuzzing import scans
from vyre import ir
from vyre.cli.scan.patterns import compile as from_files
from vyre.cli.scan.unpacking import contents
from vyre.egraph import EGraph, Rule
from vyre.graph import Graph, read


class Limit(NamedTuple):
    attempt: Callable[[int], object]
    value: int
    code: str
    is_cheap: bool
    reach: int  # The size that is tried below it, which is less where memory would not allow more.
    past: int  # The size that must be refused, which is more where the limit is not sharp.


LIMITS = {}


def limit(value, code, cheap=False, reach=None, slack=0):
    def register(attempt):
        sides = reach or value, value + slack + 1
        LIMITS[attempt.__name__] = Limit(attempt, value, code, cheap, *sides)
        return attempt

    return register


def both_sides(name):
    attempt, _, code, _, reach, past = LIMITS[name]
    began = time.process_time()
    with pytest.raises(vy.Error) as caught:
        attempt(past)
    assert caught.value.code == code, caught.value
    del caught
    refused = time.process_time()
    try:
        attempt(reach)
    except vy.Error as error:
        raise AssertionError(f"{reach:,} is refused") from error
    took = f"{refused - began:.1f} s to refuse {past:,}"
    return f"{took}, and {time.process_time() - refused:.1f} s for {reach:,}"


# Kernels. tests/api/test_limits_are_refused.py has those that depend on the device.


@limit(2**31 - 1, "VY0501")
def elements_and_invocations(n):
    data, out = np.zeros(n, np.uint8), np.zeros(1, np.int32)  # Only one page is ever written.
    data[-1] = 1
    kernel("x: In, out: Out", "i = vy.global_id()\nif x[i]:\n    out[0] = i")[n](data, out)
    assert out[0] == n - 1


@limit(2**31 - 1, "VY0501")
def elements_in_a_program(n):
    data = np.zeros(n, np.uint8)
    data[-1] = 7
    assert vy.program(lambda x: (x + 1).max())(data) == 8


def _chain(count, name="chain"):
    """A kernel of `count` operations, which adds 3 and flips bits in turn."""
    b = ir.Builder(x := ir.Value(ir.ArrayType(ir.U32, (None,), "inout")))
    value, expected = b.emit("load", x, zero := ir.Const(ir.I32, 0)), 0
    for k in range(count - 2):
        value = b.emit("xor" if k % 2 else "add", value, ir.Const(ir.U32, k if k % 2 else 3))
        expected = expected ^ k if k % 2 else expected + 3
    b.do("store", x, zero, value)
    return ir.Kernel(name, b.body), expected


@limit(100_000, "VY0503")
def operations(n):
    made, expected = _chain(n)
    vy.kernel(ir.parse(ir.to_text(made)))[1](out := np.zeros(1, np.uint32))
    assert out[0] == expected


@limit(255, "VY0210", cheap=True)
def name_in_ir(n):
    assert len(ir.parse(ir.to_text(_chain(2, "k" * n)[0])).name) == n


@limit(32, "VY0107", cheap=True)
def axes_of_a_local_array(n):
    body = f"a = vy.local(i32, {(1,) * n})\na[{(0,) * n}] = 5\nout[0] = a[{(0,) * n}]"
    kernel("out: Out", body)[1](out := np.zeros(1, np.int32))
    assert out[0] == 5


@limit(4096, "VY0202", cheap=True)
def bits_of_a_literal(n):
    kernel("out: Out", f"out[0] = (1 << {n - 1}) >> {n - 3}")[1](out := np.zeros(1, np.int32))
    assert out[0] == 4


@limit(1023, "VY0201")
def numbers_from_a_helper(n):
    @vy.func
    def same(numbers):
        return numbers

    assert same(tuple(np.arange(n, dtype=np.int32))) == tuple(range(n))


# Programs and artifacts.


@limit(48, "VY0504", cheap=True)
def calls_in_a_program(n):
    def down(x, depth):
        if depth > 1:
            return down(x, depth - 1)
        return x + 1

    assert vy.program(lambda x: down(x, n - 1))(np.int32(1)) == 2


@limit(1 << 20, "VY0303")
def jobs_in_a_ring(n):
    with vy.serve({"next": vy.program(lambda x: x + 1)}, capacity=n) as server:
        assert server.submit("next", np.int32([1])).result() == 2


def _reloaded(function, *args, **options):
    vy.compile(vy.program(function), *args, targets=[], **options).save("saved.vyre")
    return vy.load("saved.vyre")


@limit(100_000, "VY0503", reach=5_000)
def steps(n):
    def count(x):
        for step in [np.negative] * n:
            x = step(x)
        return x

    assert _reloaded(count, x := np.ones(2, np.int32))(x).tolist() == [1, 1]


@limit(64, "VY0807")
def axes_in_a_saved_program(n):
    document = _increment()
    for version in document["versions"]:
        blank = {"op": "empty", "attr": {"element": "i32", "shape": [1] * n}}
        version["program"]["body"]["ops"].append(blank)
    _increments(document)


@limit(64, "VY0807")
def nesting_in_a_saved_program(n):
    document, ops, empty = _increment(), [], {"names": [], "ops": [], "types": [], "yields": []}
    for _ in range(n):
        regions = [empty | {"ops": ops}, empty]
        ops = [{"op": "cond", "args": [["bool", "01"]], "attr": [], "regions": regions}]
    for version in document["versions"]:
        version["program"]["body"]["ops"] += ops
    _increments(document)


@limit(10_000, "VY0503")
def leaves_of_the_arguments(n):
    assert _reloaded(lambda items: items[-1] + 1, items := list(range(n)))(items) == n


@limit(8192, "VY0807", cheap=True)
def bits_of_a_constant(n):
    assert _reloaded(lambda k: 1 << n - 1, 1)(1) == 1 << n - 1


def _increment():
    """The document of a program that adds 1."""
    _reloaded(lambda x: x + 1, np.zeros(1, np.int32), optimise=False)
    return files.split(Path("saved.vyre").read_bytes())[0]


def _increments(document, *pieces, by=1):
    Path("saved.vyre").write_bytes(files.join(document, *pieces))
    assert vy.load("saved.vyre")(np.zeros(1, np.int32)) == by


@limit(256 << 20, "VY0806")
def bytes_of_a_file(n):
    document = _increment()
    _increments(document, bytes(n - len(files.join(document, b""))))


@limit(32 << 20, "VY0806")
def bytes_of_a_document(n):
    _increments(json.dumps(_increment()).encode().ljust(n))


@limit(131_072, "VY0807")
def parts_of_a_file(n):
    _increments(_increment(), *[b""] * (n - 1))


@limit(1024, "VY0807", cheap=True)
def terms_of_a_size(n):
    document = _increment()
    document["versions"][0]["program"]["requires"] = [[[1, 0]] * n]
    _increments(document)


@limit(2_000_000, "VY0807")
def operations_of_a_file(n):
    """Steps of 1,000 operations, and one of the rest."""
    (whole, _), (rest, _) = _chain(1000), _chain(1000 + n % 1000)
    launches = [vy.kernel(whole)] * (n // 1000 - 1) + [vy.kernel(rest)]

    def run(x):
        for launch in launches:
            launch[1](x)

    x, expected = np.zeros(1, np.uint32), np.zeros(1, np.uint32)
    _reloaded(run, x, optimise=False, fuse=False)(x)
    run(expected)
    assert x == expected


# Patterns.


def _spans(patterns, text, **options):
    return vy.Scanner(patterns, **options).scan(text).tolist()


@limit(1_000_000, "VY1007")
def characters_of_a_pattern(n):
    text = np.random.default_rng(0).integers(97, 123, n - 1, np.uint8).tobytes()
    assert _spans([text + b"."], b"-" + text + b"!") == [(0, 1, n + 1)]


@limit(10_000, "VY1007")
def count_in_braces(n):
    assert _spans([f"<a{{{n}}}>"], b"<" + b"a" * n + b">") == [(0, 0, n + 2)]


@limit(100, "VY1007")
def nested_groups(n):
    assert _spans(["(a" * n + ")+" * n], b"a" * n) == [(0, 0, n)]


@limit(250_000, "VY1007")
def ranges_of_classes(n):
    pattern = "<" + "[acegikmoqs]" * (n // 10) + "[a]" * (n % 10)
    assert _spans([pattern], b"<" + b"e" * (n // 10)) == [(0, 0, 1 + n // 10)]


def _of_states(n, first="<"):
    return f"{first}(?:a{{1000}}){{{(n - 1) // 1000}}}a{{{(n - 1) % 1000}}}"


@limit(2_000_000, "VY1007")
def states_of_a_pattern(n):
    assert _spans([_of_states(n)], b"<" + b"a" * n) == [(0, 0, n)]


@limit(10_000_000, "VY1008")
def states_of_a_scanner(n):
    patterns = [_of_states(10**6, str(k)) for k in range(9)] + [_of_states(n - 9 * 10**6)]
    assert _spans(patterns, b"<" + b"a" * 10**6) == [(9, 0, 10**6)]


def _finds_the_last(words):
    vy.Scanner(words, literal=True).save("saved.vyre")
    found = vy.Scanner.load("saved.vyre").scan(b"-" + words[-1])
    assert found.tolist() == [(len(words) - 1, 1, 1 + len(words[-1]))]


@limit(4_000_000, "VY1008")
def patterns_of_a_scanner(n):
    _finds_the_last([b"%08x" % (k * 2654435761 % 2**32) for k in range(n)])


@limit(50_000_000, "VY1008")
def characters_of_a_scanner(n):
    text = np.random.default_rng(0).integers(97, 123, n, np.uint8).tobytes()
    _finds_the_last([text[k : k + 1000] for k in range(0, n, 1000)])


@limit(208_000_000, "VY1008")
def bytes_of_a_pattern_file(n):
    Path("patterns.txt").write_bytes(b"a+\n".ljust(n))
    assert from_files([(True, "patterns.txt")], False, False).patterns == ("a+",)


@limit(1 << 30, "VY0303", reach=1 << 24)
def bytes_of_a_match_with_groups(n):
    scanner = vy.Scanner([b"(\\x00+)"])
    (match := scanner.scan(b"\0"))["end"] = n
    assert scanner.groups(np.zeros(n, np.uint8), match).tolist() == [[[0, n]] * 2]


# Scanning files.


def _scanned(*words):
    """The command's output. Its complaint becomes an error again."""
    status, output, complaints = scans.scan(*words)
    if status == 2:
        raise vy.InputError(scans.verdict(status, complaints), complaints, "")
    return output


@limit(64 << 20, "VY1026", slack=32 << 20)
def bytes_of_a_printed_line(n):
    """Its length is checked between blocks of text."""
    Path("file").write_bytes(b"key".ljust(n))
    assert _scanned("--lines", "key", "file") == b"file:1:1:%s\n" % b"key".ljust(n)


@limit(64 << 20, "VY1026")
def bytes_of_any_compressed_file(n):
    Path("file").write_bytes(gzip.compress(b"key".rjust(n)))
    assert _scanned("-z", "key", "file") == b"file:1:%d:key\n" % (n - 2)


@limit(200, "VY1026")
def expansion_of_a_large_compressed_file(n):
    Path("file").write_bytes(gzip.compress(b"key".rjust(n * 400_000)).ljust(400_000, b"\0"))
    assert _scanned("-z", "-c", "key", "file") == b"file:1\n"


@limit(192 << 20, "VY1025", cheap=True)
def dictionary_of_an_xz_file(n):
    """The file's header asks for it, in steps: 192 MiB, and then 256."""
    data = bytearray(lzma.compress(b"key", preset=0))
    data[16] = 31 if n == 192 << 20 else 32
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")
    assert b"".join(contents("file", io.BytesIO(data).read, len(data), 200)) == b"key"


def _keeps_one_of_two(*words):
    for name in "a", "b":
        Path("folder", name).write_text("key")
    assert _scanned(*words, "-l", "key", "folder") == b"folder/a\n"


@limit(1 << 20, "VY1010", cheap=True)
def bytes_of_an_ignore_file(n):
    Path("folder").mkdir(exist_ok=True)
    Path("folder/.gitignore").write_bytes(b"\nb".rjust(n, b"#"))
    _keeps_one_of_two("--gitignore")


@limit(1000, "VY1024", cheap=True)
def alternatives_of_a_glob(n):
    Path("folder").mkdir(exist_ok=True)
    _keeps_one_of_two("-g", f"{{{','.join(map(str, range(n - 1)))},a}}")


RULE = b"[[rules]]\nid = 'a'\nregex = 'key'\n"


@limit(16 << 20, "VY1027")
def bytes_of_a_rule_file(n):
    Path("rules").write_bytes(RULE.ljust(n, b"#"))
    assert len(vy.secrets.Rules("rules").scan(b"key")) == 1


@limit(16, "VY1027", cheap=True)
def rule_files_in_a_chain(n):
    for k in range(n):
        Path(f"rules{k}").write_bytes(b"extend.path = 'rules%d'" % (k - 1) if k else RULE)
    assert len(vy.secrets.Rules(f"rules{n - 1}").files) == n


# Graphs.


def _graph(data, name="graph.txt", **options):
    Path(name).write_bytes(data)
    return read(name, **options)


@limit(2**28, "VY0917")
def declared_vertices(n):
    assert _graph(b"p sp %d 1\na 1 %d 5\n" % (n, n)).labels[-1] == n


@limit(2**31 - 1, "VY0917", cheap=True)
def declared_edges(n):
    """No file of so many would fit, so this one is found to be short without room being made."""
    for header in b"p sp 2 %d\na", b"%%%%MatrixMarket matrix coordinate real general\n2 2 %d\n":
        try:
            _graph(header % n + b" 1 2 5\n")
        except vy.InputError as error:
            assert error.code == "VY0916"


@limit(1 << 20, "VY0917", cheap=True)
def bytes_of_a_line(n):
    assert len(_graph(b"a b\na " + b"x" * (n - 2) + b"\n", header=False).labels[-1]) == n - 2


@limit(1000, "VY0917", cheap=True)
def fields_of_a_line(n):
    assert _graph(b",".join([b"1"] * n), columns=(0, 999)).num_edges == 1


@limit(16 << 20, "VY0917")
def bytes_of_any_gzip(n):
    text = (b"1 2\n" + (b"#" * 1023 + b"\n") * (n // 1024 + 1))[:n]
    assert _graph(gzip.compress(text)).num_edges == 1


@limit(200, "VY0917")
def expansion_of_a_large_gzip(n):
    text, packed = b"1 2\n" + (b"#" * 9999 + b"\n") * 4000, io.BytesIO()
    padding = len(text) // n - len(gzip.compress(text))  # The header's name sets the size.
    with gzip.GzipFile("x" * padding, "wb", fileobj=packed) as file:
        file.write(text)
    assert _graph(packed.getvalue()).num_edges == 1


@limit(2**31 - 1 - 2**16, "VY0903", reach=2**29)
def vertices_of_a_graph(n):
    assert Graph.from_edges([0], [n - 1], num_nodes=n).num_nodes == n


@limit(2**31 - 1, "VY0501", reach=2**27)
def edges_of_a_graph(n):
    src, dst = (np.broadcast_to(np.uint8(end), n // 2) for end in (0, 1))
    assert Graph.from_edges(src, dst, directed=False).num_edges == n // 2


@limit(32, "VY0903", cheap=True)
def kinds_of_edge(n):
    assert Graph.from_edges([0], [1], kinds=[n - 1]).num_edges == 1


# E-graphs.


@limit(2**26, "VY1108")
def ids_of_an_egraph(n):
    """The id 0 stands for nothing."""
    graph = EGraph()
    graph.add_nodes("f", np.broadcast_to(np.int32(graph.add("a")), n - 2))
    assert graph.num_nodes == 2


@limit(500, "VY1108")
def subterms_of_a_rule(n):
    graph, deep = EGraph(), "(f " * (n - 2) + "{}" + ")" * (n - 2)
    root = graph.add(deep.format("a"))
    graph.saturate([Rule(deep.format("?x"), "?x")])
    assert graph.extract(root) == (1, "a")


@limit(4096, "VY0302", cheap=True)
def bits_of_an_integer_operator(n):
    graph = EGraph()
    assert graph.add_node(1 << n - 1) == graph.add(str(1 << n - 1))


class Count(NamedTuple):
    n: vy.i32


@limit(10_000, "VY1109")
def changes_of_a_fact(n):
    """A class that holds (f itself) counts up to n."""

    @vy.func
    def make(node):
        return Count(min(node.child(0).n + 1, n))

    @vy.func
    def merge(a, b):
        return Count(max(a.n, b.n))

    graph = EGraph(analysis=vy.egraph.Analysis(Count, lambda name: Count(1), make, merge))
    root = graph.union(graph.add("a"), graph.add("(f a)"))
    assert graph.data(root).n == n


@limit(8192, "VY1108")
def bits_of_a_cost(n):
    graph, cost = EGraph(), 1 << n - 2
    assert graph.extract(graph.add("(f a)"), {"f": cost, "a": cost})[0] == 2 * cost


@limit(2**32 // 2**20, "VY1108")
def bits_of_a_cost_among_a_million_classes(n):
    graph, cost = EGraph(), 1 << n - 2
    root = graph.add("(f a)")
    graph.add_nodes(range(2**20 - 3))
    assert graph.extract(root, {"f": cost, "a": cost})[0] == 2 * cost


@limit(2**28, "VY1108", reach=2**26)
def rows_of_an_iteration(n):
    """Each leaf is a row, and its match may need 255 more."""
    graph, leaves = EGraph(), -(-n // 256)
    graph.add_nodes(range(leaves))
    rule = Rule("?x", "(f " * 254 + "a" + ")" * 254)
    assert graph.saturate([rule], 1, math.inf).matches == {rule.name: leaves}


@limit(1 << 30, "VY1108")
def bytes_of_an_egraph_file(n):
    with open("graph.json", "wb") as file:
        file.write(b'{"nodes": {"a": {"op": "a", "eclass": "c"}}}')
        while file.tell() < n:
            file.write(b" " * min(1 << 20, n - file.tell()))
    assert EGraph.from_json("graph.json").num_nodes == 1
