"""The table of docs/reference/numpy.md. Run this file to write it again."""

import collections
import re
from pathlib import Path

import numpy as np

from vyre.trace import dispatch, library, objects  # noqa: F401

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/numpy.md"
_TABLE = re.compile(r"^\| Kind \| Names \|\n(?:\|.*\n)*", re.M)

# The functions of the Python array API standard, version 2025.12.
STANDARD = {
    np: """
        abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2
        atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift
        bitwise_xor broadcast_arrays broadcast_shapes broadcast_to can_cast ceil clip concat conj
        copysign cos cosh count_nonzero cumulative_prod cumulative_sum diff divide empty empty_like
        equal exp expand_dims expm1 eye finfo flip floor floor_divide from_dlpack full full_like
        greater greater_equal hypot iinfo imag isdtype isfinite isin isinf isnan less less_equal
        linspace log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor
        matmul matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative
        nextafter nonzero not_equal ones ones_like permute_dims positive pow prod real reciprocal
        remainder repeat reshape result_type roll round searchsorted sign signbit sin sinh sort sqrt
        square squeeze stack std subtract sum take take_along_axis tan tanh tensordot tile tril triu
        trunc unique_all unique_counts unique_inverse unique_values unstack var vecdot where zeros
        zeros_like
    """,
    np.linalg: """
        cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank
        matrix_transpose outer pinv qr slogdet solve svd svdvals tensordot trace vecdot vector_norm
    """,
    np.fft: """
        fft fftfreq fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftfreq rfftn
    """,
}
_MODULES = {
    "numpy": "Other functions of `np`",
    "numpy.linalg": "`np.linalg`",
    "numpy.fft": "`np.fft`",
    "numpy.lib.stride_tricks": "`np.lib.stride_tricks`",
    "scipy.special": "`scipy.special`",
    "scipy.linalg.lapack": "`scipy.linalg.lapack`",
    "math": "`math`",
}


def table():
    rows = collections.defaultdict(set)
    for function in [*dispatch.FUNCTIONS, *objects.METADATA]:
        title = function if isinstance(function, str) else dispatch.title(function)
        module, _, name = title.rpartition(".")
        if module == "numpy" and isinstance(function, np.ufunc):
            rows["Ufuncs of `np`"].add(name)
        elif isinstance(function, type) and issubclass(function, np.generic):
            rows["Types"].add(np.dtype(function).name)
        elif module.endswith("ufunc"):
            rows["Methods of a ufunc"].add(name)
        elif module in _MODULES:
            rows[_MODULES[module]].add(name)
    indexed = (name for name in dir(np) if not isinstance(getattr(np, name), type))
    rows["Other functions of `np`"] |= {
        f"{name}[]"
        for name in indexed
        if getattr(type(getattr(np, name)), "__getitem__", None) in dispatch.FUNCTIONS
    }
    rows["Methods of an array"] = {name for name in dispatch.METHODS if name[0] != "_"}
    rows["Attributes of an array"] = {*dispatch.PROPERTIES, "dtype", "ndim", "shape", "size"}
    known = {*dispatch.FUNCTIONS, *objects.METADATA}
    rows["Missing from the array API standard"] = {
        f"{module.__name__}.{name}".removeprefix("numpy.")
        for module, names in STANDARD.items()
        for name in names.split()
        if getattr(module, name) not in known
    }
    first = "Types", "Ufuncs of `np`", "Methods of a ufunc", *_MODULES.values()
    lines = ["| Kind | Names |", "|---|---|"]
    for kind in dict.fromkeys([*first, *rows]):
        lines.append(f"| {kind} | {', '.join(sorted(rows[kind], key=lambda n: (n.lower(), n)))} |")
    return "\n".join(lines) + "\n"


def updated():
    text, count = _TABLE.subn(table(), PAGE.read_text("utf-8"))
    assert count == 1
    return text


if __name__ == "__main__":
    PAGE.write_text(updated(), "utf-8")
