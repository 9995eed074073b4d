"""NPBench's programs and their arguments, for the tests and for benchmarks/npbench."""

import copy
import json
import runpy
import types

import numpy as np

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


def is_float_array(item):
    return isinstance(item, np.ndarray) and item.dtype.kind in "fc"


def squares(outputs):
    """One real number that depends on every element."""
    return sum((x * x.conj()).real.sum() for x in outputs)


def loss_of(function, arguments):
    """The sum of squares of the floats that a program returns, or else of those that it writes.

    It comes with the positions of the arrays of floats among the arguments, and with the outputs.
    A program that has no such arguments or no such outputs has no gradient, and gives None.
    """
    inputs = tuple(k for k, x in enumerate(arguments) if is_float_array(x))
    if not inputs:
        return None

    def everything(args):
        result = function(*args)
        return [*args, *(result if isinstance(result, tuple) else [result])]

    after = everything(copy.deepcopy(arguments))
    chosen = [k for k in range(len(arguments), len(after)) if is_float_array(after[k])]
    chosen = chosen or [k for k in inputs if not np.array_equal(after[k], arguments[k])]
    chosen = tuple(chosen or inputs)

    def loss(*args):
        found = everything(args)
        return squares([found[k] for k in chosen])

    return loss, inputs, [after[k] for k in chosen]


def matches_differences(loss, arguments, inputs, gradients):
    """Whether NumPy's loss has the gradient's slope, for one of a few steps in a random direction.

    A long step may cross a kink, a short one may drown in rounding, and a chaotic system such as
    nbody is linear only for the shortest.
    """
    rng = np.random.default_rng(0)
    direction = {k: arguments[k] * rng.uniform(0.5, 1.5, arguments[k].shape) for k in inputs}
    direction = {k: d if d.any() else rng.uniform(-1, 1, d.shape) for k, d in direction.items()}
    slope = sum((g * d).sum().real for g, d in zip(gradients, direction.values(), strict=True))

    def at(step):
        moved = (x + direction[k] * step if k in inputs else x for k, x in enumerate(arguments))
        return loss(*copy.deepcopy(list(moved)))

    is_single = any(np.finfo(arguments[k].dtype).bits == 32 for k in inputs)
    # A loss may have no slope at all, as correlation's has none at its own arguments.
    allowed = (1e-2 if is_single else 1e-5) * abs(slope) + 1e-10 * abs(at(0))
    steps = (1e-6, 1e-3, 1e-8, 1e-11)
    return any(abs((at(h) - at(-h)) / (2 * h) - slope) <= allowed for h in steps)
