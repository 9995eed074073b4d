import gc
import os
import signal
from pathlib import Path

import pytest
from devices.cuda import stand_in, wiring
from devices.webgpu import software_driver

import vyre as vy

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# SwiftShader is slow to compile their kernels, so they run on webgpu only with --devices.
SLOW_ON_WEBGPU = (
    "tests/frontend/test_mathlib",
    "tests/egraph/",
    "tests/scanner/test_exact",
    "tests/scanner/test_syntax_dialects",
    "tests/scanner/test_scanner_agrees_with_re2.py::test_the_other_sieves",
    "tests/graph/test_algorithms_searches.py::test_small_integer_weights",
    "tests/cli/test_scan_output",
    "tests/examples/test_near_duplicates",
)
# Nor do these run on either kind of GPU without it.
SLOW_ON_GPUS = (
    "tests/graph/test_algorithms_structure",
    "tests/graph/test_algorithms_searches.py::test_parents_end",
    "tests/graph/test_algorithms_searches.py::test_a_large_batch",
    "tests/graph/test_algorithms_whole_graph.py::test_weighted",
)


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, which the tests' children would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """pytest-xdist's workers must agree on each name, and gzip's bytes hold the time of day."""
    return argname if isinstance(val, bytes) and not val.isascii() else None


def pytest_collection_finish():
    """The collector would otherwise go through all the peers' modules again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="module", autouse=True)
def survivors_are_frozen():
    """Compiled kernels pile up to gigabytes, which each full collection would take seconds over."""
    yield
    gc.collect()
    gc.freeze()


def _folder_of_the_run(tmp_path_factory, name):
    """pytest-xdist's workers share it, so that only one of them compiles each kernel."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    folder.mkdir(exist_ok=True)
    return str(folder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own cache, and ignore the user's settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VYRE_CACHE_DIR", _folder_of_the_run(tmp_path_factory, "cache"))
        patch.delenv("VYRE_DEVICE", raising=False)
        patch.delenv("VYRE_NUM_THREADS", raising=False)
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin in each new process.
        yield


@pytest.fixture
def monkeypatch(monkeypatch):
    """What is on disk would hide a change to the compiler, or pass it on to other tests."""
    monkeypatch.setattr("vyre.lower.stored.routine", lambda *args: args[-1]())
    monkeypatch.setattr("vyre.api.stored_traces.trace", lambda *args: args[-1]())
    return monkeypatch


def pytest_report_header():
    return f"cuda: {wiring.describe()}"


@pytest.fixture(scope="session", autouse=True)
def simulated_gpu(request, tmp_path_factory):
    """Without a GPU the stand-in is there from the start, so the order of tests cannot matter."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(stand_in.FOLDER, _folder_of_the_run(tmp_path_factory, "kernels"))
        if cache := getattr(request.config, "cache", None):
            patch.setenv(stand_in.KEPT, str(cache.mkdir("libcuda")))
        if not (wiring.real_gpu() or wiring.stand_in_lacks()):
            stand_in.install()
        yield


@pytest.fixture(scope="session", autouse=True)
def software_adapter():
    with pytest.MonkeyPatch.context() as patch:
        software_driver.install(patch)
        yield


def _entered(name):
    if name == "webgpu":
        try:
            vy.device(name)
        except vy.DeviceError as error:
            pytest.skip(f"{error.message}; `make test` fetches a driver on Debian")
    if name == "cuda" and not wiring.real_gpu() and wiring.stand_in_lacks():
        pytest.skip(f"cuda is {wiring.describe()}")
    with vy.device(name) as entered:
        yield entered
    entered.synchronize()  # Or a fault that this test left would fail the next one.


def pytest_addoption(parser):
    parser.addoption("--devices", help="run only the tests on these devices, such as cpu,webgpu")


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("devices")

    def is_wanted(item):
        name = item.callspec.params.get("device") if hasattr(item, "callspec") else None
        if chosen:
            return name in chosen.split(",")
        if name in ("cuda", "webgpu") and item.nodeid.startswith(SLOW_ON_GPUS):
            return False
        return name != "webgpu" or not item.nodeid.startswith(SLOW_ON_WEBGPU)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    # pytest-xdist gives the first tests to one worker, so each shader is compiled only once.
    items[:] = sorted(filter(is_wanted, items), key=lambda item: "webgpu" not in item.nodeid)


@pytest.fixture(params=["reference", "cpu", "cuda", "webgpu"])
def device(request):
    """Run the test once on each device."""
    yield from _entered(request.param)


@pytest.fixture(params=["reference", "cpu"])
def host_device(request):
    """Run the test once on each device that works in host memory."""
    yield from _entered(request.param)


@pytest.fixture
def cuda():
    """The first GPU, or the stand-in's."""
    yield from _entered("cuda")


@pytest.fixture
def webgpu():
    """The best adapter: a GPU, or SwiftShader."""
    yield from _entered("webgpu")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which is not part of the repository."""
    folder = Path(os.environ.get("VYRE_TEST_DATA", DATA))
    if not folder.is_dir():
        reason = f"no public test data at {folder}; set VYRE_TEST_DATA"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder


def _fail_if_skipped_in_ci(report):
    """A skip would let CI pass without having run the test."""
    in_ci = os.environ.get("CI", "").lower() in ("true", "1")
    if in_ci and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"only tests marked gpu may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _fail_if_skipped_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))
