import errno
import os
import pickle
import runpy
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
from fixtures import files, model, survey
from fixtures.files import VERSION_1

import vyre as vy
from vyre.array.primitives import PRIMITIVES
from vyre.runtime import container
from vyre.trace.library.ufuncs import LOOPS

DATA = files.VERSION_2.read_bytes()


@pytest.fixture(scope="module")
def artifact():
    return vy.compile(survey.survey, *survey.EXAMPLE, budget=vy.Budget(candidates=20))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.vyre"


def refusal(path, data=None):
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(vy.ArtifactError) as caught:
        vy.load(path)
    return caught.value


def test_a_version_2_file_gives_the_right_values(host_device):
    model.check(vy.load(files.VERSION_2))


def test_the_version_2_file_has_every_primitive():
    ops = vy.load(files.VERSION_2)._example.program.body.walk()
    assert {op.primitive.name for op in ops} == PRIMITIVES.keys()


def test_a_fault_names_the_original_file_and_line():
    batch, _, *others = model.arguments()
    with pytest.raises(vy.KernelFault) as caught:
        vy.load(files.VERSION_2)(batch, np.array([9]), *others)
    fault = caught.value
    assert (fault.file, fault.line, fault.index, fault.length) == ("model.py", 20, 9, 9)


@pytest.mark.parametrize(
    "options", [{}, {"fuse": False}, {"budget": vy.Budget(2, work=10**20, seconds=1e6)}]
)
def test_loading_keeps_the_plan_the_explanations_and_the_bytes(options, path):
    original = vy.compile(survey.survey, *survey.EXAMPLE, **options)
    original.save(path)
    data, loaded = path.read_bytes(), vy.load(path)
    assert loaded.plan == original.plan
    with vy.device("reference"):
        survey.check(loaded)
    for format in ("text", "mermaid", "dot"):
        assert loaded.explain(format) == original.explain(format)
    loaded.save(path)
    assert path.read_bytes() == data


def test_every_process_saves_the_same_bytes(tmp_path):
    for seed in "12":
        settings = {"PYTHONHASHSEED": seed, "VYRE_CACHE_DIR": str(tmp_path / f"cache{seed}")}
        command = [
            sys.executable,
            VERSION_1.with_name("make_artifact.py"),
            "survey",
            tmp_path / seed,
            "cpu",
        ]
        subprocess.run(command, env=os.environ | settings, check=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_a_kernel_is_stored_once_as_text_that_parses(artifact, path):
    artifact.save(path)
    (document,) = files.split(path.read_bytes())
    names = [vy.ir.parse(text).name for text in document["kernels"]]
    assert names.count("square") == 1 < len(document["versions"])


def test_constants_keep_every_bit(path):
    (nan,) = struct.unpack(">d", bytes.fromhex("fff8000000000123"))

    @vy.program
    def constants(x, count):
        return x * -0.0, x + np.inf, vy.zeros(count), nan, -(2**4000), 5e-324

    vy.compile(constants, np.ones(2), 1).save(path)
    zero, infinite, zeros, *numbers = vy.load(path)(np.ones(1), 3)
    assert (np.signbit(zero[0]), infinite[0], zeros.shape) == (True, np.inf, (3,))
    assert struct.pack(">d", numbers[0]).hex() == "fff8000000000123"
    assert numbers[1:] == [-(2**4000), 5e-324]


def test_workgroups_atomics_and_changed_arguments_survive(path, host_device):
    @vy.kernel(workgroup=32, checks="quiet")
    def count(x: vy.In[vy.i32], totals: vy.InOut[vy.i32]):
        row = vy.global_id(0)
        total = vy.subgroup_sum(x[row, vy.global_id(1)])
        if vy.local_id() == 0:
            vy.atomic_add(totals, row, total)

    @vy.program
    def rows(x, totals):
        count[x.shape[0], (x.shape[1] + 31) // 32 * 32](x, totals)

    x, totals = np.arange(150, dtype=np.int32).reshape(3, 50), np.ones(3, np.int32)
    vy.compile(rows, x[:, ::2], totals).save(path)
    assert vy.load(path)(x, totals) is None
    assert totals.tolist() == (x.sum(1) + 1).tolist()


def test_every_element_wise_operation_can_be_saved(path):
    functions = [getattr(np, name) for name in sorted(LOOPS) if hasattr(np, name)]
    functions = [f for f in functions if f.nout == 1 and f is not np.ldexp]

    @vy.program
    def apply(reals, whole):
        return tuple(f(*[reals if "f" in "".join(f.types) else whole] * f.nin) for f in functions)

    args = np.float32([1, 2, 3]), np.int32([1, 2, 3])
    with vy.device("reference"):
        original = vy.compile(apply, *args, fuse=False, optimise=False)
        original.save(path)
        results = zip(functions, vy.load(path)(*args), original(*args), strict=True)
    for function, found, expected in results:
        np.testing.assert_array_equal(found, expected, function.__name__, strict=True)


def test_an_artifact_pickles_as_its_file(artifact):
    with vy.device("reference"):
        survey.check(pickle.loads(pickle.dumps(artifact)))


def test_what_could_not_be_loaded_is_not_saved(path):
    @vy.program
    def vast():
        return 2**9000

    with pytest.raises(vy.ArtifactError, match=r"cannot save vast: .* over 8192 bits"):
        vy.compile(vast).save(path)
    assert not path.exists()


def test_a_file_cut_anywhere_is_refused_as_cut(path):
    for length in [*range(1, 80), len(DATA) // 2, len(DATA) - 1]:
        assert refusal(path, DATA[:length]).code == "VY0803"


def test_any_changed_byte_is_refused(path):
    for place in [*range(80), *range(80, len(DATA), 97), len(DATA) - 1]:
        error = refusal(path, DATA[:place] + bytes([DATA[place] ^ 4]) + DATA[place + 1 :])
        assert place < 32 or "checksum does not match" in error.message


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (b"", "VY0802", "is empty"),
        (b"import vyre\n" * 20, "VY0802", "is not a vyre artifact"),
        (b"{}", "VY0802", "is not a vyre artifact"),
        (pickle.dumps([1]), "VY0802", "is not a vyre artifact"),
        (files.seal(DATA[64:], kind=b"scanner"), "VY0802", "holds a saved scanner"),
        (DATA + b"\n", "VY0804", "has been altered"),
        (DATA.replace(b"\n", b"\r\n"), "VY0804", "line endings"),
        (DATA.replace(b"\r\n", b"\n"), "VY0804", "line endings"),
        (DATA.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"), "VY0804", "line endings"),
        (DATA.decode(errors="replace").encode(), "VY0804", "encoding"),
        (files.seal(b"anything", version=3), "VY0805", "version 3, which is newer"),
        (files.seal(DATA[64:], version=0), "VY0807", "no format version 0"),
        (files.seal(b""), "VY0807", "a document"),
        (files.seal(b"\xff" * 8), "VY0807", "part 0 runs past the end"),
        (files.seal(DATA[64:] + b"\0"), "VY0807", "runs past the end"),
        (files.seal(bytes(8 << 18)), "VY0807", "parts"),
        (files.join(b"\xff"), "VY0807", "not JSON"),
        (files.join(b"[" * 100_000), "VY0807", "not JSON"),
        (files.join(b"9" * 100_000), "VY0807", "not JSON"),
        (files.join([]), "VY0807", "not an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(data, code, cause, path):
    error = refusal(path, data)
    assert (error.code, cause in error.message, str(path) in error.message) == (code, True, True)


def test_an_oversized_file_is_not_opened(path, monkeypatch):
    path.write_bytes(DATA)
    os.truncate(path, (256 << 20) + 1)
    monkeypatch.setattr(container, "open", pytest.fail, raising=False)
    assert "too large: it has 268,435,457 bytes" in refusal(path).message


def test_an_oversized_document_is_not_parsed(path):
    assert refusal(path, files.join(bytes((32 << 20) + 1))).code == "VY0806"


def test_only_a_regular_file_is_read_or_replaced(artifact, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for place, cause in [
        (tmp_path / "absent" / "a.vyre", "No such file"),
        (tmp_path, "a folder"),
        (tmp_path / "pipe", "a pipe"),
        (tmp_path / "pipe" / "a.vyre", "Not a directory"),
        (tmp_path / ("a" * 300), "too long"),
        (f"{tmp_path}/a\0b", "null"),
        (f"{tmp_path}/absent/", ""),
        ("", ""),
    ]:
        for action in (vy.load, artifact.save):
            with pytest.raises(vy.ArtifactError, match=f"cannot (read|write) .*{cause}"):
                action(place)
    assert os.listdir(tmp_path) == ["pipe"]


@pytest.mark.parametrize("value", [None, 0, ["a.vyre"]])
def test_a_path_must_be_a_path(artifact, value):
    for action in (vy.load, artifact.save):
        with pytest.raises(vy.ArgumentError, match="is not a file's name"):
            action(value)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_only_the_old_file(artifact, path, monkeypatch, step, failure):
    def fail(*args):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(vy.ArtifactError if isinstance(failure, OSError) else KeyboardInterrupt):
        artifact.save(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (b"old", [path.name])


def test_a_killed_save_leaves_the_old_file(path):
    path.write_bytes(b"old")
    script = (
        "import os, signal, sys, vyre\n"
        "os.fsync = lambda file: signal.raise_signal(signal.SIGKILL)\n"
        "vyre.load(sys.argv[1]).save(sys.argv[2])"
    )
    status = subprocess.run([sys.executable, "-c", script, VERSION_1, path]).returncode
    assert (status, path.read_bytes()) == (-signal.SIGKILL, b"old")


def test_saving_follows_a_link_and_keeps_the_mode(artifact, path):
    path.write_bytes(b"old")
    path.chmod(0o640)
    link = path.with_name("latest é.vyre")
    link.symlink_to(path)
    artifact.save(os.fsencode(link))
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
    assert vy.load(path).plan == artifact.plan


def test_a_file_holds_no_folder_and_keeps_files_of_one_name_apart(tmp_path, path):
    text = "import vyre as vy\n@vy.func\ndef at(x, k):\n    return x[k]\n"
    helpers = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        (folder / "reading.py").write_text(text)
        helpers.append(runpy.run_path(str(folder / "reading.py"))["at"])
    first, second = helpers

    @vy.kernel
    def pick(x: vy.In, out: vy.Out):
        out[0] = first(x, 0) + second(x, 3)

    @vy.program
    def picked(x):
        pick[1](vy.ops.cumsum(x), out := vy.empty(1, x.dtype))
        return out

    vy.compile(picked, np.ones(4, np.int64), targets=["cpu"]).save(path)
    for folder in (tmp_path, os.path.dirname(__file__), os.path.dirname(vy.__file__)):
        assert os.fsencode(folder) not in path.read_bytes()
    loaded = vy.load(path, trust_native=True)
    assert loaded(np.ones(4, np.int64)) == 5
    with pytest.raises(vy.KernelFault) as caught:
        loaded(np.ones(3, np.int64))
    assert (caught.value.file, caught.value.line) == ("reading.py (2)", 4)
