"""What `vyre scan` reads beside plain text."""

import bz2
import gzip
import lzma
import os
import random
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import mkdtemp

from fuzzing.mutating import changed_bytes, changed_text, steps
from fuzzing.running import LONGEST_MESSAGE, check_shown
from vyre.cli.main import main

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

GIT = "git", "-c", f"core.excludesFile={os.devnull}"


def scan(*words):
    """The command's status, output and complaints."""
    with open("out", "w+", encoding="utf-8") as out, open("err", "w+", encoding="utf-8") as err:
        os.dup2(out.fileno(), 1)
        with redirect_stdout(out), redirect_stderr(err):
            status = main(["scan", *words])
    complaints = Path("err").read_text("utf-8")
    check_shown(complaints)
    assert len(complaints) <= LONGEST_MESSAGE and (status < 2 or "Fix: " in complaints), complaints
    return status, Path("out").read_bytes(), complaints


def verdict(status, complaints):
    return re.findall(r"\[(VY\d+)\]", complaints)[-1] if status == 2 else ["matched", "ran"][status]


def _text(rng):
    return "".join(rng.choices(["key 1\n", "é key", "\r\n", "\U0001d400", "-" * 99], k=200))


PACKERS = [
    lambda data: gzip.compress(data, mtime=0),
    bz2.compress,
    lambda data: lzma.compress(data, preset=0),
    lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
]


def compressed_file(seed):
    """Each format has a checksum, so damage gives an error or the same matches."""
    rng = random.Random(seed)
    pack, text = rng.choice(PACKERS), _text(rng).encode()
    cut = rng.choice([0, len(text) // 2])
    first, last = pack(text[:cut]) + bytes(rng.choice([0, 0, 4])), pack(text[cut:])
    sound = data = first + last + bytes(rng.choice([0, 0, 512]))
    if rng.random() < 0.7:
        data = sound[:10] + changed_bytes(rng, sound[10:])  # Without its head, it is plain bytes.
    Path("file").write_bytes(data)
    status, output, complaints = scan("-z", "-c", "key", "file")
    if status < 2:
        whole, half = (b"file:%d\n" % part.count(b"key") for part in (text, text[:cut]))
        assert output == whole or (output == half and last not in data), output
    assert status < 2 or data != sound, complaints
    return verdict(status, complaints)


def marked_file(seed):
    """Text with a byte-order mark, as a file to scan or as a file of patterns."""
    rng, is_patterns = random.Random(seed), seed % 4 == 0
    encoding = rng.choice(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
    text = "key\r\n[a-f]+\\d\n\né\n" if is_patterns else _text(rng)
    data = text.encode(encoding)
    data = "\ufeff".encode(encoding) + (changed_bytes(rng, data) if rng.random() < 0.7 else data)
    Path("file").write_bytes(data)
    status, output, complaints = scan(*(["-f", "file"] if is_patterns else ["key"]), "file")
    check_shown(output.decode())
    encoding = "utf-32-le" if data.startswith(b"\xff\xfe\0\0") else encoding
    if status < 2 and not is_patterns:
        decoded = data if encoding == "utf-8" else data.decode(encoding).encode()
        assert output.count(b"\n") == decoded.count(b"key")
    return verdict(status, complaints)


NAMES = ["a", "b.txt", "A1", ".h", "a b", "a ", "é", "#c", "!d", "[x]", "*", "\\", "-", "]"]
GLOBS = [*NAMES, "*", "*", "**", "?", "*.txt", "[a-c]", "[!a]*", "[^a]", "[[:digit:]]", "[]a]", "s"]
GLOBS += ["\\#c", "\\!d", "\\*", "a\\ ", "[a-]", "[z-a]", "[", "??", "a**", "[[:upper:]]?", "t"]


def _glob(rng):
    parts = ("".join(rng.choices(GLOBS, k=rng.choice([1, 1, 1, 2]))) for _ in steps(rng))
    return rng.choice(["", "", "!", "/", "!/"]) + "/".join(parts) + rng.choice(["", "", "/", " "])


def _tree():
    if not os.path.exists("tree"):
        subprocess.run([*GIT, "init", "-q", "tree"], check=True)
        for folder in "tree", "tree/s", "tree/s/t":
            os.makedirs(folder, exist_ok=True)
            for name in NAMES:
                Path(folder, name).write_text("needle")


def ignore_file(seed):
    """The files that are left are those that git lists."""
    rng = random.Random(seed)
    _tree()
    for name in ".gitignore", "s/.gitignore":
        text = rng.choice(["\n", "\r\n"]).join(_glob(rng) for _ in steps(rng)) + "\n"
        if rng.random() < 0.2:
            text = changed_text(rng, text, {r"[^/\n]": GLOBS}).replace("\0", "")[:1500]
        # Against its own manual, git 2.39 lets the stars of a**/b cross folders.
        text = re.sub(r"(?<=[^/*\n])\*+", "*", text)
        mark = rng.choice([b"", b"", b"\xef\xbb\xbf"])
        Path("tree", name).write_bytes(mark + text.encode("utf-8", "surrogatepass"))
    _, output, _ = scan("--gitignore", "-l", "-0", "needle", "tree")
    listed = subprocess.check_output([*GIT, "ls-files", "-zo", "--exclude-standard"], cwd="tree")
    wanted = {b"tree/" + n for n in listed.split(b"\0")[:-1] if not n.endswith(b".gitignore")}
    wrong = wanted ^ set(output.split(b"\0")[:-1])
    assert not wrong, (min(wrong), [p.read_bytes()[:99] for p in Path().glob("**/.gitignore")])
    return "ran" if len(wanted) < 3 * len(NAMES) else "nothing ignored"


RULES = """\
title = "rules"
[extend]
path = "base.toml"
disabledRules = ["off"]
[[allowlists]]
targetRules = ["token"]
paths = ['''\\.lock$''']
[[rules]]
id = "token"
description = "A token"
regex = '''(?i)\\b(tok)_([0-9a-z]{8})'''
secretGroup = 2
entropy = 2.5
keywords = ["tok_"]
tags = ["key"]
[[rules.allowlists]]
condition = "AND"
regexTarget = "line"
regexes = ['''^#''']
stopwords = ["example"]
[[rules]]
id = "file"
path = '''\\.pem$'''
"""
BASE = "[[rules]]\nid = 'off'\nregex = 'x'\n[[rules]]\nid = 'generic'\nregex = 'key=(\\w+)'\n"
SECRET = "8f3kq02z"
SECRETS = f"a = tok_{SECRET}\n# tok_example1\nkey={SECRET} é\nYSA9IHRva184ZjNrcTAyeiBvaw==\n"
TOML = {
    r"[\d.]+": "nan inf -1 1e999 0x10 true [] {} 1979-05-27 0.0".split(),
    r'"[^"\n]*"': ['""', "1", "[]", '["a"]', "{a = 1}", '"\\u001b"', '"rules.toml"', '"."', '"OR"'],
    r"(?<=''')[^'\n]+(?=''')": r"a* ( (a)|(b) \C+ (?s).+ \pL{99} ^ \b (?P<n>x)? \xff [^a]".split(),
    r"(?m)^\w+": "ID regex path commits allowlist useDefault required rules entropy".split(),
    r"(?m)^\[.*": ["[rules]", "[allowlist]", "[[extend]]", "[rules.allowlist]", "[[rules]]"],
}


def rule_file(seed):
    """No output shows a secret."""
    rng, text = random.Random(seed), RULES
    for _ in steps(rng):
        text = changed_text(rng, text, TOML)
    Path("rules.toml").write_bytes(text.encode("utf-8", "surrogatepass"))
    Path("base.toml").write_text(BASE)
    Path(name := rng.choice(["app.cfg", "app.pem"])).write_text(SECRETS, "utf-8")
    form = rng.choice(["-H", "--json", "--sarif"])
    status, output, complaints = scan("--rules", "rules.toml", form, name)
    check_shown(shown := output.decode())
    assert SECRET not in shown + complaints
    return verdict(status, complaints)


LINES = ["+++ b", "--- a", "@@ -1 +1 @@", ":100644 a", "\\ No newline", "a" * 40, "\0", "", "\r"]
PATHS = [*NAMES, 'q"', "tab\t", "line\n", "b/a", "\udcff", "dev/null", " a", "\x1b[2J"]


def history(seed):
    """Names and lines that look like git's own output hide no secret, and repeat none."""
    rng, folder, stream, wanted, files = random.Random(seed), mkdtemp(dir="."), b"", [], {}
    for _ in range(rng.randint(1, 4)):
        stream += b"commit refs/heads/main\ncommitter a <a> 0 +0000\ndata 0\n"
        for path in rng.sample(PATHS, 2):
            lines = files.setdefault(path, [])
            new = rng.choices(LINES, k=3)
            if rng.random() < 0.3:
                wanted.append(f"{len(wanted):08}")
                new.append(f"key={wanted[-1]}")
            lines += new
            data = "\n".join([*lines, *[""] * (new[-1] not in LINES)]).encode()
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
            stream += b'M 644 inline "%s"\ndata %d\n%s\n' % (quoted, len(data), data)
    subprocess.run([*GIT, "init", "-q", "--bare", "--template=", folder], check=True)
    subprocess.run([*GIT, "fast-import", "--quiet"], input=stream, cwd=folder, check=True)
    Path("base.toml").write_text(BASE)
    _, output, _ = scan("--rules", "base.toml", "--git", "--reveal", folder)
    check_shown(shown := output.decode())
    assert sorted(re.findall(r":generic:(\w+)", shown)) == wanted, shown
    return "matched" if wanted else "no secret"
