"""NPBench's programs and their arguments, for the tests and for benchmarks/npbench."""

import json
import runpy
import types

NAMES = """
    adi arc_distance atax azimint_hist azimint_naive bicg cavity_flow channel_flow cholesky
    cholesky2 compute contour_integral conv2d_bias correlation covariance covariance2 crc16 deriche
    doitgen durbin fdtd_2d floyd_warshall gemm gemver gesummv go_fast gramschmidt hdiff heat_3d
    jacobi_1d jacobi_2d k2mm k3mm lenet lu ludcmp mandelbrot1 mandelbrot2 mlp mvt nbody nussinov
    resnet scattering_self_energies seidel_2d softmax spmv stockham_fft symm syr2k syrk trisolv trmm
    vadv
""".split()

# Where the smallest preset cannot simply be scaled down: what differs, at each of two sizes.
_SIZES = {
    "azimint_hist": [{"N": 200, "npt": 5}, {"N": 300, "npt": 7}],
    "azimint_naive": [{"N": 200, "npt": 5}, {"N": 300, "npt": 7}],
    "channel_flow": [{"nit": 1, "nu": 15.0}, {"nit": 2, "nu": 15.0}],
    "lenet": [{"N": 1, "H": 16, "W": 16}, {"N": 2, "H": 16, "W": 20}],
    "nbody": [{"tEnd": 0.1}, {"tEnd": 0.2}],
    "scattering_self_energies": [
        {"NE": 2, "NA": 3, "N3D": 1, "Nqz": 1},
        {"NE": 3, "NA": 2, "Nkz": 1, "Nqz": 1, "NB": 1},
    ],
    "spmv": [{"nnz": 12}, {"nnz": 20}],
    "stockham_fft": [{"R": 2, "K": 3}, {"R": 3, "K": 2}],
}


def describe(data, name):
    """The program's presets, the names of its arguments, and any tolerances of its own."""
    return json.loads((data / "npbench" / name / "info.json").read_text())["benchmark"]


def source(data, name, version):
    """The file of a version, such as "numpy", "jax" or "numba_n". Not all of them exist."""
    return data / "npbench" / name / f"{describe(data, name)['module_name']}_{version}.py"


def module(path):
    """An import would write bytecode into the folder of data."""
    made = types.ModuleType(path.stem)
    exec(compile(path.read_text("utf-8"), str(path), "exec"), vars(made))
    return made


def load(data, name):
    """The unchanged function, and a function that makes its arguments at size 0 or 1.

    Given a preset's name instead, such as "S", it makes them at that size.
    """
    info = describe(data, name)
    stem = data / "npbench" / name / info["module_name"]

    def arguments(size):
        known = dict(info["parameters"][size if isinstance(size, str) else "S"])
        if not isinstance(size, str):
            large = sorted({n for n in known.values() if isinstance(n, int) and n > 4})
            for key, n in known.items():
                known[key] = 5 + size + large.index(n) if n in large and isinstance(n, int) else n
            known.update(_SIZES.get(name, [{}, {}])[size])
        if start := info.get("init"):
            initialize = runpy.run_path(f"{stem}.py")[start["func_name"]]
            made = initialize(*(known[key] for key in start["input_args"]))
            keys = start["output_args"]
            known.update(zip(keys, made if len(keys) > 1 else [made], strict=True))
        return [known[key] for key in info["input_args"]]

    return getattr(module(source(data, name, "numpy")), info["func_name"]), arguments
