import base64
import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest
from scan_cases import records

RULES = r"""
[[rules]]
id = "token"
description = "A token"
regex = '''tok_(\d{4})'''
[[rules]]
id = "keystore"
path = '''\.p12$'''
[allowlist]
paths = ['(?:^|/)\.git$']
regexes = ['tok_7777|0000']
"""


@pytest.fixture
def search(scan):
    Path("rules.toml").write_text(RULES, "utf-8-sig")
    return lambda *words: scan("--rules", "rules.toml", *words)


@pytest.fixture
def tree(search):
    Path(".git").mkdir()
    Path(".git/config").write_text("tok_1234")
    Path("a b").write_text("\né tok_1234 tok_0000", "utf-8")
    Path("clean").write_text("tok_1234 # gitleaks:allow")
    Path("packed").write_bytes(gzip.compress(base64.b64encode(b"the key is tok_1234")))
    Path("wide").write_text("tok_1234", "utf-16")


def test_findings_have_their_rule_and_no_secret(search, tree):
    assert search("-r") == (0, "a b:2:4:token:REDACTED\nwide:1:1:token:REDACTED\n", "")
    assert search("--reveal", "wide") == (0, "wide:1:1:token:1234\n", "")
    assert search("clean") == (1, "", "")
    assert search("-rc")[1] == "a b:1\nclean:0\npacked:0\nwide:1\n"
    assert search("-rzL")[1] == "clean\n"
    record = {"rule": "token", "path": "packed", "line": 1, "column": 15, "encodings": ["base64"]}
    assert records(search("-z", "--json", "packed")[1]) == [record]
    assert records(search("-z", "--json", "--reveal", "packed")[1]) == [record | {"secret": "1234"}]


def test_a_sarif_log_has_the_findings_and_the_failures(search, tree):
    status, output, errors = search("--sarif", "missing", ".")
    (run,) = json.loads(output)["runs"]
    assert status == 2 and "missing" in errors and "1234" not in output + errors
    assert not run["invocations"][0]["executionSuccessful"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["token", "keystore"]
    assert [result["ruleId"] for result in run["results"]] == ["token", "token"]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b"},
        "region": {"startLine": 2, "startColumn": 3, "snippet": {"text": "REDACTED"}},
    }
    assert json.loads(search("--sarif", "clean")[1])["runs"][0]["results"] == []


def test_a_secret_that_a_mark_hides_is_not_passed_in_silence(search):
    Path("f").write_bytes("log\n".encode("utf-16") + b"tok_1234")
    status, output, errors = search("f")
    assert (status, output) == (2, "") and "--raw" in errors and "1234" not in errors


@pytest.mark.parametrize("option", ["-C0", "--lines", "-ex", "-m1", "--git -z", "--sarif --json"])
def test_options_that_do_not_suit_rules_are_refused(search, option):
    status, output, errors = search(*option.split(), os.devnull)
    assert (status, output) == (2, "") and "cannot be used with" in errors


def git(*words):
    person = ["-c", "user.name=n", "-c", "user.email=n@example.com", "-c", "commit.gpgSign=false"]
    return subprocess.check_output(["git", "-C", "r", *person, *words], text=True).strip()


def commit(files, *words):
    for name, text in files.items():
        Path("r", name).write_text(text, "utf-8")
    git("add", "-A")
    git("commit", "-qm", "change", *words)
    return git("rev-parse", "HEAD")


@pytest.fixture
def repository(search):
    Path("r/sub").mkdir(parents=True)
    git("init", "-qb", "main", "--template=")


def test_each_secret_is_reported_in_the_commit_that_added_it(search, repository):
    odd = 'é "b"\n.txt'
    first = commit({"a": "tok_1111\n" + "x\n" * 9, odd: "++ tok_2222", ".gitattributes": "* -diff"})
    git("checkout", "-qb", "side")
    side = commit({"a": "x\n" * 9 + "\0tok_3333\n", "k.p12": "key", "c d": "\n\ntok_5555\n"})
    git("checkout", "-q", "main")
    git("mv", odd, "moved")
    commit({".gitattributes": ""})
    git("merge", "-q", "--no-commit", "side")
    merge = commit({"c d": "\n\ntok_5555\ntok_4444\n"})
    wanted = {
        *[(first, "a", 1, "1111"), (first, odd, 1, "2222"), (merge, "c d", 4, "4444")],
        *[(side, "a", 10, "3333"), (side, "k.p12", 1, ""), (side, "c d", 3, "5555")],
    }
    for folder in "r", "r/sub":
        found = records(search("--git", "--json", "--reveal", folder)[1])
        assert sorted((f["commit"], f["path"], f["line"], f["secret"]) for f in found) == sorted(
            wanted
        )
    Path("rules.toml").write_text(f"{RULES}commits = ['{first}', '{side.upper()}']")
    assert search("--git", "r") == (0, f"{merge}:c d:4:1:token:REDACTED\n", "")


def found_in_history(search):
    found = records(search("--git", "--json", "--reveal", "r")[1])
    return sorted((f["commit"], f["path"], f["line"], f["secret"]) for f in found)


def test_every_stash_is_searched(search, repository):
    commit({"a": "x\n"})
    wanted = []
    for digit in "123":
        Path("r/staged").write_text(f"tok_{digit}111")
        git("add", "staged")
        Path("r/a").write_text(f"tok_{digit}222")
        Path("r/untracked").write_text(f"tok_{digit}333")
        git("stash", "--include-untracked")
        for parent, path, end in ("^2", "staged", 111), ("", "a", 222), ("^3", "untracked", 333):
            wanted.append((git("rev-parse", f"stash{parent}"), path, 1, f"{digit}{end}"))
    assert found_in_history(search) == sorted(wanted)


def test_a_change_is_judged_with_the_rest_of_its_file(search, repository):
    rule = "[[rules]]\nid = 'pem'\nregex = 'BEGIN\\n(\\w+)\\nEND'\nkeywords = ['vault']\n"
    Path("rules.toml").write_text(rule + RULES.replace("paths = [", "paths = ['^sub/', "))
    pem = "vault\nBEGIN\n{}\nEND\n"
    first = commit({"k": pem.format("old"), "sub/a": "tok_1111", "store": "key"})
    git("mv", "sub/a", "a")
    git("mv", "store", "store.p12")
    second = commit({"k": pem.format("new")})
    git("mv", "a", "b")
    commit({"k": "top\n" + pem.format("new") + "bottom\n"})
    wanted = [(second, "k", 2, "new"), (second, "a", 1, "1111"), (second, "store.p12", 1, "")]
    assert found_in_history(search) == sorted([(first, "k", 2, "old"), *wanted])


def test_a_merges_binary_and_wide_files_are_searched(search, repository):
    commit({".gitattributes": "*.lock -diff"})
    git("checkout", "-qb", "side")
    commit({"side": "x"})
    git("checkout", "-q", "main")
    git("merge", "-q", "--no-ff", "--no-commit", "side")
    Path("r/16").write_bytes("上\r\ntok_3333".encode("utf-16") + b"tok_4444")
    Path("r/32").write_text("tok_5555", "utf-32")
    merge = commit({'é "b"': "\0\ntok_1111", "a.lock": "tok_2222"})
    wanted = [("16", 2, "3333"), ("16", 3, "4444"), ("32", 1, "5555"), ("a.lock", 1, "2222")]
    assert found_in_history(search) == [(merge, *f) for f in [*wanted, ('é "b"', 2, "1111")]]


def test_a_shallow_clone_does_not_pass_for_clean(search, repository):
    commit({"a": "tok_1111"})
    commit({"a": "gone"})
    git("clone", "-q", "--depth=1", Path("r").resolve().as_uri(), "../shallow")
    status, output, errors = search("--git", "shallow")
    assert (status, output) == (2, "") and "--unshallow" in errors


def test_a_repositorys_own_programs_are_not_run(search, repository):
    commit({".gitattributes": "* diff=own filter=own", "a": "tok_1111"})
    commit({"b": "gone"})
    program = Path("program").resolve()
    program.write_text(f"#!/bin/sh\ntouch '{program}.ran'\n")
    program.chmod(0o755)
    blob = git("rev-parse", "HEAD:b")
    for key in (
        *("diff.external", "diff.own.command", "diff.own.textconv", "filter.own.smudge"),
        *("core.fsmonitor", "core.pager", "gpg.program", "remote.origin.uploadpack"),
    ):
        git("config", key, program)
    assert search("--git", "-c", "r") == (0, "r:1\n", "")
    git("config", "remote.origin.url", Path("r").resolve())
    git("config", "remote.origin.promisor", "true")
    Path("r/.git/objects", blob[:2], blob[2:]).unlink()
    status, _, errors = search("--git", "r")
    assert status == 2 and "VY1028" in errors and not Path("program.ran").exists()


def test_a_folder_that_is_no_repository_is_reported(search, repository):
    commit({"a": "tok_1111"})
    status, output, errors = search("--git", "-l", "missing", "r")
    assert (status, output) == (2, "r\n") and "'missing'" in errors
