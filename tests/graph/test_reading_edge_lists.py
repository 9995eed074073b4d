import csv
import gzip
import random

import pytest
from graph.files import edges_of, refusal

from vyre.graph.reading import text

NUMBERED = [(10, 20), (20, 30), (30, 10)]
WEIGHTED = [(10, 20, 0.5), (20, 30, 2), (30, 10, 0)]
NAMED = [("New York", "Zürich", 0.5), ("Zürich", 'Joe\'s "Bar", Inc', 2)]


@pytest.fixture(params=[400, 1 << 20], ids=["small blocks", "one block"], autouse=True)
def block(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", request.param)


@pytest.mark.parametrize(
    "content",
    [
        "10 20\n20 30\n30 10",
        "  10    20 \n\n20\t30\n \t\n30 \t 10\n",
        "10\t20\r\n20\t30\r\n30\t10\r\n",
        "10\t\t20\n20\t\t30\n30\t10\n",
        "10,20\r20,30\r30,10\r",
        "\ufeff10;20\n;\n20;30;\n\ufeff30;10;;\n",
        "10|20\n20|30\n30|10\n",
        "10, 20\n20 ,\xa030\n30,\t10\n",
        ",10,20\n,20,30\n,30,10\n",
        '"10","20"\n"",""\n"20", "30",""\n30,"10"\n',
        '"10"  "20"\n20\t"30"\n30 10\n',
        "# a, b; c\n% more\n// more\n10 20 # why\n#1 2\n20 30\n30 10\n",
        "source,target\n10,20\n20,30\n30,10\n",
        "To,From\n20,10\n30,20\n10,30\n",
        "user friend\n10 20\n20 30\n30 10\n",
        "First Node Second Node\n10 20\n20 30\n30 10\n",
        "Roads\n\n10,20\n20,30\n30,10\n",
        "Roads of 2020,,\n,,\nuser,friend,\n10,20,\n20,30,\n30,10,\n",
        "sep=;\nFromNodeId;ToNodeId\n10;20\n20;30\n30;10\n",
        ",source,target\n0,10,20\n1,20,30\n2,30,10\n",
        "#,source,target\n1,10,20\n2,20,30\n3,30,10\n",
        "from,kind,to\n10,road,20\n20,,30\n30,rail,10\n",
        "date,subject,from,to\n2020-01-01,hi,10,20\n2020-01-02,re,20,30\n2020-01-03,x,30,10\n",
        "start,end,source,target\n1,2,10,20\n3,4,20,30\n5,6,30,10\n",
        "origin_airport,dest,carrier\n10,20,AA\n20,30,AA\n30,10,UA\n",
        "edge,u,v\n0,10,20\n1,20,30\n2,30,10\n",
        "source_id,source_name,target_name,target_id\n10,a,b,20\n20,b,c,30\n30,c,a,10\n",
        "from,to,source\n10,20,wiki\n20,30,book\n30,10,wiki\n",
        "head,relation,tail\n10,likes,20\n20,likes,30\n30,knows,10\n",
        "user,friend,since\n10,20,2019\n20,30,2020\n30,10,2021\n",
        '"from" "to"\n"1" 10 20\n"2" 20 30\n"3" 30 10\n',
        '"V1","V2"\n"1",10,20\n"2",20,30\n"3",30,10\n',
        " source target\n0 10 20\n1 20 30\n2 30 10\n",
        " 0 1\n0 10 20\n1 20 30\n2 30 10\n",
        "   source  target\n0      10      20\n1      20      30\n2      30      10\n",
        "\tp\tq\n0\t10\t20\n1\t20\t30\n2\t30\t10\n",
        "# target source\n20 10\n30 20\n10 30\n",
        "10 20 {}\n20 30 {}\n30 10 {'kind': 'a, b'}\n",
        "# Nodes: 3 Edges: 3\n10 20\n20 30\n30 10\n",
        gzip.compress(b"10 20\n") + gzip.compress(b"20 30\n30 10\n"),
    ],
)
def test_ways_of_saving_pairs(tmp_path, content):
    assert edges_of(tmp_path, content) == NUMBERED


def test_numbers_that_look_like_times_may_be_vertices(tmp_path):
    content = "from,to,minutes,timestamp\n1555010001,1555010002,3,1700000000\n"
    assert edges_of(tmp_path, content) == [(1555010001, 1555010002, 3)]


def test_a_quoted_field_may_be_long(tmp_path):
    shape = "LINESTRING (" + "0 0, " * 30_000 + "1 1)"
    assert edges_of(tmp_path, f'u,v,geometry\n1,2,"{shape}"\n') == [(1, 2)]


def test_blanks_within_quotes_belong_to_the_name(tmp_path):
    assert edges_of(tmp_path, 'from,to\n" a" , a \n"a ","a"\n') == [(" a", "a"), ("a ", "a")]


def test_a_name_anywhere_in_the_file_makes_every_vertex_a_name(tmp_path):
    pairs = [("1", "NA"), ("1e5", "2")] * 120 + [("2", "Oslo")]
    assert edges_of(tmp_path, "".join(f"{a},{b}\n" for a, b in pairs)) == pairs


@pytest.mark.parametrize(
    "content",
    [
        "10 20 .5\n20 30 +2\n30 10 0e0\n",
        "10 20\t0.5\n20 30\t2\n30 10\t0\n",
        "10;20;0,5\n20;30;2\n30;10;0\n",
        "10;20;0.5\n20;30;2.000\n30;10;0\n",
        "10 20 0,5\n20 30 2,0\n30 10 0\n",
        "10\t20\t0,5\n20\t30\t2,000\n30\t10\t0\n",
        '10,20,"0,5"\n20,30," 2"\n30,10,0\n',
        "Ends,,Values\nsrc,dst,km\n10,20,0.5\n20,30,2\n30,10,0\n",
        "From Nice to Paris\nfrom to km\n10 20 0.5\n20 30 2\n30 10 0\n",
        "von;nach;Entfernung\n10;20;0,5\n20;30;2\n30;10;0\n",
        "from,to,year,travel_time\n10,20,2019,0.5\n20,30,2020,2\n30,10,2021,0\n",
        '"from" "to" "weight"\n"1" 10 20 0.5\n"2" 20 30 2\n"3" 30 10 0\n',
        "10 20 {'weight': 0.5}\n20 30 {'year': 1, 'weight': 2}\n30 10 {'weight': np.int64(0)}\n",
        "10,20,{'km': 0.5, 'kind': 'x'}\n20,30,{'km': 2}\n30,10,{'km': 0}\n",
        "user,friend,n\n10,20,0.5\n20,30,2\n30,10,0\n",
        "a,b,minutes\n10,20,0.5\n20,30,2\n30,10,0\n",
        "My roads in France\nsrc dst w\n10 20 0.5\n20 30 2\n30 10 0\n",
        "Source,Target,Id,Year,Weight,Note\n10,20,1,1,0.5\n20,30,2,1,2,x\n30,10,3,1,0,\n",
    ],
)
def test_ways_of_saving_weights(tmp_path, content):
    assert edges_of(tmp_path, content) == WEIGHTED


@pytest.mark.parametrize(
    "content",
    [
        'New York,Zürich,0.5\nZürich,"Joe\'s ""Bar"", Inc",2\n',
        'here;there;km\nNew York ; Zürich;0,5\nZürich;Joe\'s "Bar", Inc;2\n',
        'Trips\nfrom\tto\tcost\nNew York\tZürich\t0.5\nZürich\tJoe\'s "Bar", Inc\t2\n',
        '"New York"  Zürich 0.5\nZürich "Joe\'s ""Bar"", Inc"   2\n',
    ],
)
def test_ways_of_saving_names(tmp_path, content):
    assert edges_of(tmp_path, content) == NAMED


@pytest.mark.parametrize(
    "edges",
    [
        [("007", "7"), ("7", "0x7"), ("+7", "07")],
        [("1", "2"), ("2", "0"), ("0", "-0")],
        [("18446744073709551616", "18446744073709551617"), ("1", "2")],
        [(2**63 - 1, 2**63 - 2), (-(2**63), 5), (5, 2**53 + 1)],
        [("NA", "null"), ("null", "nan"), ("Flat # 2", "NA")],
        [("alice", "bob"), ("bob", "carol")],
        [("a", "b"), ("c", "d")],
        [("n1", "n2"), ("n3", "n4")],
        [("s", "1"), ("s", "2"), ("2", "t")],
        [("u", "v"), ("v", "w")],
        [("(a)", "(b)"), ("(b)", '12" single')],
        [("alice", "bob")],
        [(0, 1), (2, 3)],
        [(1, 1), (1, 1), (1, 2)],
    ],
)
def test_vertices_are_kept_as_written(tmp_path, edges):
    assert edges_of(tmp_path, "".join(f"{a},{b}\n" for a, b in edges)) == edges


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_the_csv_module_writes_is_read_back(tmp_path, separator, quoting):
    rng = random.Random(5)
    names = ["x" + "".join(rng.choices("ab ,;\"'|\\é", k=4)) + "y" for _ in range(40)]
    edges = [(*rng.choices(names, k=2), rng.random()) for _ in range(230)]
    with open(tmp_path / "written", "w", encoding="utf-8", newline="") as file:
        rows = [("source", "target", "weight"), *edges]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    assert edges_of(tmp_path, (tmp_path / "written").read_bytes()) == edges


@pytest.mark.parametrize("edge", [("Zo\xe9", "Zoe\u0301"), ("a b", "a\xa0b")])
def test_names_that_only_look_alike_stay_apart_with_a_warning(tmp_path, edge):
    with pytest.warns(UnicodeWarning, match="look alike"):
        assert edges_of(tmp_path, ",".join(edge)) == [edge]


def test_names_may_begin_after_many_numbers(tmp_path):
    content = "".join(f"{k} {k + 1}\n" for k in range(250)) + "7 007\n"
    expected = [(str(k), str(k + 1)) for k in range(250)] + [("7", "007")]
    assert edges_of(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "line", "said", "options", "expected"),
    [
        ("boss,staff\nann,bo\n", 1, "--header", {"header": True}, [("ann", "bo")]),
        ("ann,bo\ncy,di\n", 1, "--no-header", {"header": False}, [("ann", "bo"), ("cy", "di")]),
        ("start,end\nend,x\n", 1, "names a vertex", {"header": True}, [("end", "x")]),
        ("from,to,2019\na,b,3\n", 1, "--header", {"columns": ("from", "to", 2)}, [("a", "b", 3)]),
        ("Graph 1\n1 2\n2 3\n", 1, "--skip 1", {"skip": 1}, [(1, 2), (2, 3)]),
        ("Friends\nal,bo\nbo,al\n", 1, "--skip 1", {"skip": 1}, [("al", "bo"), ("bo", "al")]),
        ("2 5\n" + "1 2\n" * 5, 1, "numbers of vertices", {"skip": 1}, [(1, 2)] * 5),
        ("a,b\n#c,a\n", 2, "--comments ''", {"comments": ""}, [("a", "b"), ("#c", "a")]),
        ("a b\n#my note\n", 2, "--comments '#'", {"comments": "#"}, [("a", "b")]),
        ("1\t2\t1,234\n", 1, "'1,234'", {"decimal": "."}, [(1, 2, 1234)]),
        ("1;2;1.234\n", 1, "'1.234'", {"decimal": "."}, [(1, 2, 1.234)]),
        ("1;2;0,5\n2;3;1.234\n", 2, "--decimal", {"decimal": ","}, [(1, 2, 0.5), (2, 3, 1234)]),
        ("1 2 3 1999\n", 1, "4 columns", {"columns": (0, 1, 2)}, [(1, 2, 3)]),
        ("1 -> 2\n", 1, "'->'", {"columns": (0, 2)}, [(1, 2)]),
        ("id,p,q\n9,1,2\n", 1, "--columns", {"columns": ("q", "p")}, [(2, 1)]),
        ("from,to,src,dst\n1,2,3,4\n", 1, "'from' and 'to'", {"columns": (2, 3)}, [(3, 4)]),
        ("p,q,start,end\n1,2,2001,2005\n", 1, "hold times", {"columns": (0, 1)}, [(1, 2)]),
        ("year,p,q\n2020,1,2\n", 1, "does not say", {"columns": ("p", "q")}, [(1, 2)]),
        ("from to\n1 10 20\n", 1, "2 names", {"columns": (1, 2)}, [(10, 20)]),
        ("u,v\na,b\nb,c\n", 1, "of a header", {"header": True}, [("a", "b"), ("b", "c")]),
        ("a b\n#-tag a\n", 2, "--comments ''", {"comments": ""}, [("a", "b"), ("#-tag", "a")]),
        ("a,b\n#€,b\n", 2, "--comments ''", {"comments": ""}, [("a", "b"), ("#€", "b")]),
        ("8 7\n" + "1 8\n" * 7, 1, "numbers of vertices", {"skip": 1}, [(1, 8)] * 7),
        ("3 2\na b\nb c\n", 1, "numbers of vertices", {"skip": 1}, [("a", "b"), ("b", "c")]),
        ("3 2\n1 2\n1 3\n", 1, "--no-header", {"header": False}, [(3, 2), (1, 2), (1, 3)]),
        ("3 3 1\n1 2 .5\n", 1, "numbers of vertices", {"skip": 1}, [(1, 2, 0.5)]),
        ("2 1\n1 2 5\n1 2 5\n", 1, "--skip 1", {"skip": 1}, [(1, 2, 5)] * 2),
        ("2 3\n" + "1 2\n2 1\n" * 3, 1, "numbers of", {"skip": 1}, [(1, 2), (2, 1)] * 3),
        (
            "% bip unweighted\n1 2\n2 3\n3 1\n",
            1,
            "bipartite",
            {"skip": 1},
            [(1, 2), (2, 3), (3, 1)],
        ),
        ("# karate (undirected)\n1 2\n", 1, "--undirected", {"directed": True}, [(1, 2)]),
        ("0.5 1 2\n3 2 1\n", 1, "fractions", {"columns": (1, 2, 0)}, [(1, 2, 0.5), (2, 1, 3)]),
        ("weight,p,q\n5,1,2\n", 1, "--columns", {"columns": (1, 2, 0)}, [(1, 2, 5)]),
        ("ticket,from,to\n#1,1,2\n2,2,3\n", 2, "''", {"comments": ""}, [(1, 2), (2, 3)]),
        ("Roads of 2020\n\n" + "al bo 5\n" * 2, 1, "--skip 1", {"skip": 1}, [("al", "bo", 5)] * 2),
        ("0,1\nann,bo\n", 1, "pandas", {"header": True}, [("ann", "bo")]),
        ("0,1,2\n10,20,5\n", 1, "pandas", {"header": True}, [(10, 20, 5)]),
        ("1:2\n", 1, "--separator", {"separator": ":"}, [(1, 2)]),
    ],
)
def test_doubt_names_the_option_that_settles_it(tmp_path, content, line, said, options, expected):
    error = refusal(tmp_path, content)
    assert error.line == line and said in str(error)
    assert edges_of(tmp_path, content, **options) == expected


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        ("1 2\n\n# c\n2 3\n4\n", 5, "1 field between spaces"),
        ("7\n1 2\n2 3\n", 1, "1 field"),
        ("New York,Rome\nRome,Oslo\nSan Jose\n", 3, "1 field between commas"),
        ("1,2,3\n2,3,\n3,4,5\n", 2, "no weight"),
        ("1,2,3\n2,3,4\n3,4,0,5\n", 3, "4 fields"),
        ("1,2\n2,3\n3,4,5\n", 3, "3 fields"),
        ("1,2,3\n2,,4\n", 2, "vertex is missing"),
        ("1\t2\n\t3\n", 2, "vertex is missing"),
        ("a,b,NA\nb,c,1\n", 1, "'NA' is not a finite"),
        ("1 2 3\n2 3 nan\n", 2, "'nan'"),
        ("1 2 3\n2 3 1e999\n", 2, "'1e999'"),
        ("1 2 3\n2 3 4kg\n", 2, "'4kg'"),
        ('a,b\nb,"c\n', 2, "close the quote"),
        ('a,b\n"b"c,d\n', 2, "close the quote"),
        ("src,dst\n1,2\nsrc,dst\n2,3\n", 3, "repeats the header"),
        ("1,2\n#REF!,3\n", 2, "spreadsheet's error"),
        ("1\t2\t#N/A\n2\t3\t#N/A\n", 1, "'#N/A'"),
        ("p,q,score\n1,2,3\n2,3,x\n3,4,5\n", 3, "'x'"),
        ("(1, 2)\n(2, 3)\n", 2, "punctuation"),
        ("[(1, 2), (2, 3)]\n", 1, "punctuation"),
        ("(1,2) 5\n", 1, "punctuation"),
        ("[1 2]\n", 1, "punctuation"),
        ("1: 2\n", 1, "punctuation"),
        ("4 4\n2 3\n1 4\n1 4\n2 3\n", 1, "METIS"),
        ("3 2\n2\n1 3\n2\n", 2, "METIS"),
        ("1 2 {'weight': 3}\n2 3 {}\n", 2, "'None'"),
        ("1 2 {}\n" * 240 + "2 3 {'weight': 3}\n", 241, "3 fields"),
        ("from,to\n1,2,3,4\n", 2, "4 fields"),
        ("1,2\n2,inf\n", 2, "'inf'"),
        ("road from to year\nA1 1 2 9\nA1 2 3 9\nA2  3 9\n", 4, "an empty field"),
        ('a,b\n"c\nd",e\n', 2, "close the quote"),
        ("1 2;\n2 3;\n", 1, "between semicolons"),
        ("1,2\n2,NA\n", 2, "'NA'"),
        ("1,2.0\n2,3.0\n", 1, "'2.0'"),
        ("1,100000\n1e+05,2\n", 2, "'1e+05' would differ"),
        ("1,2\n2,1.0E7\n", 2, "'1.0E7' would differ"),
        ("1,2\n2,1.\n", 2, "'1.' would differ"),
        ("1,2\n2,NA\n1e+05,2\n", 2, "'NA'"),
        ("1,2\n" * 240 + "1e+05,2e+05\n", 241, "'1e+05' would differ"),
        ("1.0,2.0\n" * 240 + "1,2\n", 1, "'1.0' would differ"),
        ("1,2\n2,\uff11\n", 2, "would differ"),
        ("1,2\n2,1.23457E+11\n", 2, "rounded by a spreadsheet"),
        ("# Nodes: 3 Edges: 3\n1 2\n2 3\n", 1, "declares 3 edges but has 2"),
        ("digraph g {\na -> b\n}\n", 1, "not an edge list"),
        ('<?xml version="1.0"?>\n', 1, "not an edge list"),
        ("", None, "has no edges"),
        ("# only\n,,\n", None, "has no edges"),
        ("source,target\n", None, "has no edges"),
        ("1 2\n" * 240 + "1 2 3\n", 241, "3 fields"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_line_is_named(tmp_path, content, line, said):
    error = refusal(tmp_path, content)
    assert error.line == line and said in str(error)
