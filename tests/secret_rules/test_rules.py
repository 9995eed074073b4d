import base64
import pickle
import random
import string
import textwrap
import tomllib

import numpy as np
import pytest
from secret_rules import model

import vyre as vy
from vyre.secrets import Document, Rules, decoding, documents
from vyre.secrets.entropy import entropies

RULES = r"""
[[rules]]
id = "token"
regex = '''\btok_(?:(\d+)|v(\d)_([^\s;]+))'''
entropy = 2
[[rules.allowlists]]
regexTarget = "line"
regexes = ['^#', 'test$']
[[rules.allowlists]]
condition = "AND"
paths = ['\.md$']
stopwords = ["ÉA", "12"]

[[rules]]
id = "generic-pair"
regex = '''(?i)\n?(key|pass) ?[:=]\s*(\S{4,})\n?'''
secretGroup = 2
keywords = ["KEY", "vault"]
[[rules.allowlists]]
regexTarget = "match"
regexes = ['^PASS:']

[[rules]]
id = "in-env"
path = '''(?:^|/)\.env$'''
regex = '''[A-Z]+'''
[[rules.allowlists]]
condition = "AND"
paths = ['.*']
regexes = ['^K']

[[rules]]
id = "keystore"
path = '''\.p12$'''

[[allowlists]]
paths = ['^vendor/']
stopwords = ["9999"]
[[allowlists]]
targetRules = ["token"]
regexes = ['^3']
"""
PATHS = ["a.py", "doc/a.md", ".env", "x/.env", "vendor/a", "k.p12", "vendor/k.p12", ""]
WORDS = [
    *(
        "tok_",
        "tok_",
        "tok_v1_",
        "key=",
        "key = ",
        "PASS:",
        "pass=",
        "vault",
        "12",
        "34567",
        "9999",
    ),
    *("éa", "€b", "01289", "\n", "\n", "\n", " ", " ", ";", "#", "test", "gitleaks:allow"),
]


def load(folder, text, name="rules.toml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Rules(folder / name)


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    return pickle.loads(pickle.dumps(load(tmp_path_factory.mktemp("rules"), RULES)))


def plain(findings):
    return [(f.line, f.column, f.rule, f.secret) for f in findings if not f.encodings]


def test_random_texts_give_the_models_findings(rules):
    rng, config = random.Random(1), tomllib.loads(RULES)
    cases = [(rng.choice(PATHS), "".join(rng.choices(WORDS, k=40))) for _ in range(600)]
    found = rules.search(Document([text.encode()], path) for path, text in cases)
    wanted = [model.findings(config, *case) for case in cases]
    assert [plain(findings) for _, findings in found] == wanted
    assert len({finding[2] for findings in wanted for finding in findings}) == 4


def test_gitleaks_own_rules_give_the_models_findings(data):
    path = data / "text" / "gitleaks-rules.toml"
    rng, config, rules = random.Random(2), tomllib.loads(path.read_text("utf-8")), Rules(path)
    keywords = [word for rule in config["rules"] for word in rule.get("keywords", [])]
    alphabets = string.hexdigits[:16], string.ascii_letters + string.digits, string.ascii_lowercase

    def line():
        value = "".join(rng.choices(rng.choice(alphabets), k=rng.choice([16, 24, 32, 36, 40, 64])))
        form = rng.choice(["{}{}", "{}_key = '{}'", '"{}": "{}",', "token={}{} ", "{} = {}"])
        return form.format(rng.choice(keywords), value)

    for name in "app.py", "main.tf", "node_modules/a.js":
        text = "\n".join(line() for _ in range(1200))
        wanted = model.findings(config, name, text)
        assert plain(rules.scan(text.encode(), name)) == wanted
        assert len({finding[2] for finding in wanted}) > 30 or name.startswith("node")


def test_a_long_document_gives_the_findings_of_a_short_one(rules, monkeypatch):
    rng = random.Random(3)
    text = " ".join(
        rng.choices(["tok_45678", "é", "key=abcd", "\n"], [9, 30, 9, 1], k=900)
    ).encode()
    wanted = rules.scan(text)
    assert all(f.character <= f.column for f in wanted) and len(wanted) > 200
    monkeypatch.setattr(documents, "WINDOW", 300)
    monkeypatch.setattr(documents, "OVERLAP", 40)
    assert rules.scan(text) == wanted


def test_a_stray_byte_is_a_character(rules):
    (finding,) = rules.scan(b"\xff\xc3\xa9 key=caf\xe9s")
    assert (finding.column, finding.character, finding.secret) == (5, 4, "caf\udce9s")
    assert "caf" not in repr(finding)


def wrapped(text, width):
    return "\r\n".join(textwrap.wrap(text, width))


LONG = b"-" * 52 + b" tok_0123456789 " + "é?>~".encode() * 9


@pytest.mark.parametrize(
    ("encoded", "encodings"),
    [
        (base64.b64encode(LONG).decode(), ["base64"]),
        (base64.urlsafe_b64encode(LONG).decode().rstrip("="), ["base64"]),
        (wrapped(base64.b64encode(LONG).decode(), 76), ["base64"]),
        (wrapped(base64.b64encode(LONG).decode(), 60), ["base64"]),
        (LONG.hex().upper(), ["hex"]),
        (wrapped(LONG.hex(), 60), ["hex"]),
        (base64.b64encode(b"x: " + LONG.hex().encode()).decode(), ["base64", "hex"]),
    ],
)
def test_encoded_secrets_are_found_at_their_place(rules, encoded, encodings):
    before = base64.b64encode(b"a\nfew\nharmless\nlines").decode()
    text = f"{before}\ntok_45678 {before} {encoded}\n".encode()
    found = [(f.line, f.column, f.secret, list(f.encodings)) for f in rules.scan(text)]
    assert found == [(2, 1, "45678", []), (2, 12 + len(before), "0123456789", encodings)]


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.b16encode])
def test_encoded_secrets_are_found_at_any_alignment_and_among_binary_data(rules, encode):
    one, two = "0123456789" * 2, "9876543210" * 2
    encoded = encode(f"tok_{one}".encode())
    texts = [b"https://host/" + b"p" * k + b"/" + encoded for k in range(8)]
    texts += [rb'"a\n%s"' % encoded, b"f" + encoded, b"0x" + encoded]
    assert [[f.secret for f in found] for found in rules.scan_many(texts)] == [[one]] * len(texts)
    data = f"\xc3tok_{one}\xff\0tok_{two}\xe2".encode("latin-1")
    found = rules.scan_many(encode(bytes(k) + data) for k in range(4))
    assert [[f.secret for f in findings] for findings in found] == [[one, two]] * 4


def test_a_rule_sees_decoded_text_beside_its_neighbours(rules):
    value, binary = map(base64.b64encode, [b"hunter2 is my password", b"\0 tok_0123456789"])
    texts = [b"key: " + value, binary, b"", b"key: %s gitleaks:allow" % value]
    found = [[f.secret for f in findings] for findings in rules.scan_many(texts)]
    assert found == [[value.decode(), "hunter2"], [], [], []]


def test_every_device_decodes_and_measures_entropy(device):
    texts = ["0123456789abcdef", "", "aaaa", "é€é😀 text"]
    spans = np.array([[1, 0, 8, 0], [0, 8, 12, 20], [0, 12, 14, 40]], np.int32)
    out, runs = np.zeros(60, np.uint8), np.zeros((3, 5), np.int32)
    with device:
        bits = entropies([text.encode() for text in texts])
        decoding._decode[3](b"w6l0w6k=6F6bff", spans, decoding._VALUES, out, runs)
    assert bits[0] == 4 and bits == pytest.approx([model.entropy(text) for text in texts])
    assert runs.tolist() == [[0, 0, 8, 0, 5], [1, 8, 12, 20, 2], [0] * 5]
    assert (out[:5].tobytes(), out[20:22].tobytes()) == ("été".encode(), b"ok")


def test_extending_merges_rules_and_allowlists(tmp_path):
    load(tmp_path, RULES, "base.toml")
    extension = """
        [Extend]
        path = "base.toml"
        disabledRules = ["in-env"]
        [[rules]]
        id = "token"
        regex = "replaced by the next"
        [[rules]]
        id = "token"
        entropy = 0.5
        allowlist = {stopwords = ["77"]}
        [[rules]]
        id = "generic-pair"
        keywords = ["safe"]
    """
    rules = load(tmp_path, extension)
    text = b"tok_1011 tok_1177 tok_3011 tok_19999 ABC\nsafe pass=word"
    assert [f.secret for f in rules.scan(text, ".env")] == ["1011", "word"]


RULE = '[[rules]]\nid = "a"\nregex = "a"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULE + "skipReport = true", "rule 'a': the key 'skipReport' is not supported"),
        (RULE + '[[rules.required]]\nid = "b"', "'required' is not supported"),
        (RULE + "[allowlist]\nstopword = ['HIDDEN']", "did you mean stopwords"),
        (RULE + "[extend]\nuseDefault = true", "'useDefault' is not supported"),
        (RULE + "[extend]\nurl = 'HIDDEN'", "'url' is not supported"),
        (RULE + "[extend]\npath = 'rules.toml'", "extend one another"),
        (RULE + "[extend]\npath = 'none.toml'", "cannot read the rule file"),
        (RULE + "[allowlist]\nregexes = ['a', 'HIDDEN(']", "regexes 2: at position 6"),
        (RULE + "[allowlist]\nregexes = ['^(?:HIDDEN)?$']", "can match the empty text"),
        (RULE + "[allowlist]\nregexes = 'HIDDEN'", "regexes must be a list of strings"),
        (RULE + "[allowlist]\ndescription = 'HIDDEN'", "it is empty"),
        (RULE + "[allowlist]\npaths = ['a']\ntargetRules = ['b']", "no rule's id"),
        (RULE + "[allowlist]\npaths = ['a']\ncondition = 'XOR'", "condition"),
        (RULE + "secretGroup = 1", "no group 1"),
        (RULE + "entropy = nan", "entropy must be a number"),
        (RULE + "description = 'HIDDEN", "not valid TOML"),
        ("[[rules]]\nid = 'a'", "no regex or path"),
        ("", "no rules"),
        (RULE.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_shown(tmp_path, text, message):
    with pytest.raises(vy.InputError) as caught:
        load(tmp_path, text)
    assert message in str(caught.value) and "HIDDEN" not in str(caught.value)
