import base64
import pickle
import random
import string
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


def test_a_generic_finding_gives_way_only_to_one_on_its_line_that_holds_its_secret(rules):
    text = b"tok_0123456 key=2345 key=0123456 key=34567 key=0124\nkey=2345"
    found = [(f.line, f.secret) for f in rules.scan(text)]
    assert found == [(1, "0123456"), (1, "34567"), (1, "0124"), (2, "2345")]


def test_a_stray_byte_is_a_character(rules):
    (finding,) = rules.scan(b"\xff\xc3\xa9 key=caf\xe9s")
    assert (finding.column, finding.character, finding.secret) == (5, 4, "caf\udce9s")
    assert "caf" not in repr(finding)


LONG = b"-" * 52 + b" tok_0123456789 " + "é?>~".encode() * 9


@pytest.mark.parametrize(
    ("encoded", "encodings", "digits"),
    [
        (base64.b64encode(LONG).decode(), ["base64"], 53 * 4 // 3),
        (base64.urlsafe_b64encode(LONG).decode().rstrip("="), ["base64"], 53 * 4 // 3),
        (base64.b64encode(LONG.decode().encode("utf-16-le")).decode(), ["base64"], 53 * 8 // 3),
        (LONG.hex().upper(), ["hex"], 53 * 2),
        (base64.b64encode(b"x: " + LONG.hex().encode()).decode(), ["base64", "hex"], 109 * 4 // 3),
    ],
)
def test_encoded_secrets_are_found_at_their_place(rules, encoded, encodings, digits):
    before = base64.b64encode(b"a\nfew\nharmless\nlines").decode()
    text = f"{before}\ntok_45678 {before} {encoded}\n".encode()
    found = [(f.line, f.column, f.secret, list(f.encodings)) for f in rules.scan(text)]
    assert found == [(2, 1, "45678", []), (2, 12 + len(before) + digits, "0123456789", encodings)]


@pytest.mark.parametrize("encode", [base64.b64encode, base64.b16encode])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize(
    ("head", "between", "tail"),
    [
        *[("", "\n", ""), ("data\n", "\r\n", "\r\nend"), ("a: ", "\n  ", "\nuser: b")],
        *[('"', '"\n    "', '")'), ("<a>", " \n", "</a>"), ("> ", "\n> ", "\n")],
    ],
)
def test_a_wrapped_secret_is_found_once_at_any_width(rules, encode, codec, head, between, tail):
    secret, texts, wanted = "0123456789" * 2, [], []
    for width in range(1, 130):
        lead = ("é" + "-" * width + " ") * (width % 3)
        encoded = encode(f"{lead}tok_{secret}".encode(codec)).decode()
        digits = encoded.rstrip("=")
        lines = [digits[k : k + width] for k in range(0, len(digits), width)]
        texts.append(f"{head}{between.join(lines)}{encoded[len(digits) :]}{tail}".encode())
        first = len(lead.encode(codec)) * 8 // (6 if encode is base64.b64encode else 4)
        wanted.append([(1 + head.count("\n") + first // width, secret)])
    assert [[(f.line, f.secret) for f in found] for found in rules.scan_many(texts)] == wanted


def test_a_wrapped_secret_of_many_lines_is_found_once(tmp_path):
    own = load(tmp_path, "[[rules]]\nid = 'pem'\nregex = '(?s)-BEGIN-.*?-END-'")
    secret = "-BEGIN-\n" + "0123456789\n" * 20 + "-END-"
    found = own.scan(base64.encodebytes(f"{secret}\n".encode() * 2))
    assert [f.secret for f in found] == [secret] * 2


@pytest.mark.parametrize("size", [8, 9, 10, 41, 44, 53])
def test_each_line_of_a_list_of_encoded_secrets_is_found(rules, size):
    secrets = [("0123456789" * 7)[k : k + size] for k in (0, 1, 2, 4)]
    lines = [base64.b64encode(f"tok_{secret}".encode()).rstrip(b"=") for secret in secrets]
    found = rules.scan(b"\n".join(lines))
    assert [(f.line, f.secret) for f in found] == list(enumerate(secrets, 1))


@pytest.mark.parametrize("encode", [base64.b64encode, base64.b16encode])
@pytest.mark.parametrize("ends", ["abc", "aaa"])
def test_a_secret_in_an_encoded_list_does_not_take_in_the_next(tmp_path, encode, ends):
    rules = load(tmp_path, "[[rules]]\nid = 'open'\nregex = 'tok_v1_([0-9a-z]+)'")
    secrets = [f"0123456789{end}" for end in ends]
    lines = [encode(f"tok_v1_{secret}".encode()) for secret in secrets]
    assert b"=" not in lines[0]
    found = rules.scan(b"\n".join(lines))
    assert [(f.line, f.secret) for f in found] == list(enumerate(secrets, 1))


def test_a_secret_in_an_encoded_list_is_found_though_another_line_has_it_too(rules):
    lines = (
        b"tok_0123456789 ;",
        *map(base64.b16encode, (b"the word before", b"tok_01234567 ....")),
    )
    found = rules.scan(b"\n".join(lines))
    assert [(f.line, f.secret) for f in found] == [(1, "0123456789"), (3, "01234567")]


@pytest.mark.parametrize("encode", [base64.b64encode, base64.b16encode])
@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_short_text_in_encoded_utf_16_is_found(rules, encode, codec, mark):
    texts = [b"key: " + encode(f"{mark}s3cr3t-w0rd{end}".encode(codec)) for end in ("", "\n", " .")]
    found = [[f.secret for f in own if f.encodings] for own in rules.scan_many(texts)]
    assert found == [["s3cr3t-w0rd"]] * 3


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_encoded_utf_16_is_text(rules, codec):
    secret = "0123456789" * 2
    texts = [f"{lead}tok_{secret}" for lead in ("", "\ufeff", "$a = 'да'; ", "中文 ", "😀 ")]
    encoded = [base64.b64encode(text.encode(codec)) for text in texts]
    encoded += [b"https://host/" + b"p" * k + b"/" + encoded[1] for k in range(4)]
    assert [[f.secret for f in found] for found in rules.scan_many(encoded)] == [[secret]] * 9


def test_an_encoded_text_may_be_longer_than_a_window(rules, monkeypatch):
    data = b"".join(b"tok_012456%d " % k for k in range(200))
    monkeypatch.setattr(documents, "WINDOW", 301)
    monkeypatch.setattr(documents, "OVERLAP", 60)
    for encode in base64.b64encode, base64.encodebytes:
        assert [f.secret for f in rules.scan(encode(data))] == [f"012456{k}" for k in range(200)]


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
    spans = np.array([[1, 0, 8, 0, -1], [0, 8, 12, 20, -1], [0, 12, 14, 40, -1]], np.int32)
    out, runs = np.zeros(60, np.uint8), np.zeros((3, 6), np.int32)
    with device:
        bits = entropies([text.encode() for text in texts])
        decoding._decode[3](b"w6l0w6k=6F6bff", spans, decoding._VALUES, decoding._KINDS, out, runs)
    assert bits[0] == 4 and bits == pytest.approx([model.entropy(text) for text in texts])
    assert runs.tolist() == [[0, 0, 8, 0, 5, 8], [1, 8, 12, 20, 2, 8], [0] * 6]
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


def test_a_file_that_is_no_rule_file_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / "cache"))
    with pytest.raises(vy.InputError, match="the key 'pypi' is not supported"):
        load(tmp_path, "[pypi]\ntoken = 'hunter2'")
    assert not list(tmp_path.glob("cache/*"))
