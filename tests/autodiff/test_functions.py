"""NumPy's functions have the right slopes, also at the points that their formulas treat apart."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from autodiff.differences import check, check_twice
from numpy_programs.staged import Staged

import vyre as vy
from vyre.array import interpret
from vyre.trace import library  # noqa: F401
from vyre.trace.library.ufuncs import LOOPS

POINTS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 0.3, 2.0, -2.0, 3.0]


def ufuncs(kind):
    found = {
        getattr(np, name, None) or getattr(scipy.special, name)
        for name in LOOPS
        if kind in LOOPS[name]
    }
    code = {"f": "d", "c": "D"}[kind]
    inexact = (
        f
        for f in found
        if any(t.startswith(code * f.nin + "->") and t[-1] in "dD" for t in f.types)
    )
    return sorted(inexact, key=lambda ufunc: ufunc.__name__)


def smooth_points(function, points):
    """Those around which NumPy's values lie on a plane."""
    count = function.nin
    args = [
        np.array(column) for column in zip(*itertools.product(points, repeat=count), strict=True)
    ]
    steps = [1, -1, 1j, -1j] if np.iscomplexobj(args[0]) else [1, -1]
    with np.errstate(all="ignore"):
        middle = np.atleast_2d(function(*args))
        is_smooth = np.isfinite(middle).all(0)
        for direction in itertools.product([0, *steps], repeat=count):
            ahead, behind = (
                np.atleast_2d(
                    function(*(x + h * step for x, step in zip(args, direction, strict=True)))
                )
                for h in (1e-5, -1e-5)
            )
            is_smooth &= (abs(ahead + behind - 2 * middle) < 1e-8).all(0)
            is_smooth &= (abs(ahead - middle) < 1e-3).all(0)
    return [x[is_smooth] for x in args]


@pytest.mark.parametrize("ufunc", ufuncs("f"), ids=lambda ufunc: ufunc.__name__)
def test_a_real_ufunc_wherever_it_is_smooth(ufunc):
    args = smooth_points(ufunc, POINTS)
    if ufunc is np.copysign:
        args = [x[args[1] != 0] for x in args]
    assert args[0].size
    check(lambda *args: ufunc(*args), *args)


@pytest.mark.parametrize("ufunc", ufuncs("c"), ids=lambda ufunc: ufunc.__name__)
def test_a_complex_ufunc_wherever_it_is_smooth(ufunc):
    points = [complex(a, b) for a in (0.0, 0.5, -0.5, 2.0) for b in (0.0, -0.0, 0.5, -2.0)]
    args = smooth_points(ufunc, points)
    if ufunc in (np.power, np.float_power):  # At zero, only whole exponents have a slope.
        args = [x[args[0] != 0] for x in args]
    assert args[0].size
    check(lambda *args: ufunc(*args), *args, modes="f")


@pytest.mark.parametrize(
    "function",
    [np.sinc, np.tanh, scipy.special.expit, lambda x: np.logaddexp(x, 0.0), lambda x: x**4],
)
def test_a_second_derivative_at_zero(function):
    check_twice(lambda x: function(x), np.array([0.0, -0.0, 0.01, 0.7]))


KINKS = [
    lambda xp, x: xp.abs(x),
    lambda xp, x: xp.maximum(x, 0.0) + xp.minimum(x, 1.0),
    lambda xp, x: x.max() * x.min(),
    lambda xp, x: xp.sign(x) * x,
    lambda xp, x: xp.abs(x + 0j),
    lambda xp, x: xp.interp(x, xp.arange(-3.0, 4), xp.arange(-3.0, 4) ** 2),
    lambda xp, x: xp.prod(x[1:]) + xp.cumprod(x[2:]),
]


@pytest.mark.parametrize("function", KINKS)
def test_a_kink_has_the_slope_that_jax_gives_it(function):
    x = np.array([0.0, 2.0, 1.0, 0.0, -1.0, 2.0, -1.0])
    found = Staged(lambda x: vy.grad(lambda x: function(np, x).sum())(x), interpret)(x)
    assert found == pytest.approx(np.array(jax.grad(lambda x: function(jnp, x).sum())(x)))


_rng = np.random.default_rng(0)
_GENERAL, _DIAGONAL = _rng.uniform(-1, 1, (3, 3)) + 2 * np.eye(3), np.diag([3.0, 1.0, 2.0])
MATRICES = {
    "solve": lambda a: np.linalg.solve(np.stack([a, a @ a]), a[:, :2]),
    "complex inv": lambda a: np.linalg.inv(a + 1j * a.T),
    "det": lambda a: np.linalg.det(a) + np.linalg.slogdet(a)[1],
    "cholesky": lambda a: np.linalg.cholesky(a @ a.T),
    "values": lambda a: np.linalg.svdvals(a) * np.linalg.eigvalsh(a + a.T),
    "pinv": lambda a: np.linalg.pinv(a[:2]) * np.linalg.pinv(a[:, :2]).T,
    "lstsq": lambda a: np.linalg.lstsq(a[:, :2], a[2])[0],
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("matrix", [_GENERAL, _DIAGONAL], ids=["general", "diagonal"])
def test_linear_algebra(name, matrix):
    check(MATRICES[name], matrix, modes="f" if matrix is _GENERAL else "r")


def test_qr():
    check(lambda a: tuple(np.linalg.qr(a)), _GENERAL, modes="r")


def _unsigned_qr(a):
    q, r = np.linalg.qr(a)
    return q * r.diagonal(), r * r.diagonal()[:, None]


SPECIAL_POINTS = {
    "median of a tie": (np.median, [0.0, 1, 1, 3]),
    "qr of a triangle": (_unsigned_qr, [[2.0, 1], [0, -1], [0, 0]]),
    "eigenvalue at its bound": (np.linalg.eigvalsh, [[0.0, 1], [1, 0]]),
    "imaginary sinc": (np.sinc, [0, 1j, 2 + 1j]),
    "powers of a complex zero": (lambda z: z ** np.arange(3), [0j, 0j, 0j]),
    "impossible paths": (lambda x: np.logaddexp.reduce(x - [np.inf, np.inf, 0]), [1.0, 2, 3]),
    "a masked row": (
        lambda x: scipy.special.logsumexp(scipy.special.logsumexp(x[:, None] - [0, np.inf], 0)),
        [1.0, 2],
    ),
    "an inverse that is not read": (lambda x: np.linalg.inv(x[:, None, None] ** 0.5)[1], [-1.0, 2]),
}


@pytest.mark.parametrize("name", SPECIAL_POINTS)
def test_a_point_that_the_steps_treat_apart(name):
    function, point = SPECIAL_POINTS[name]
    check(lambda x: function(x), np.array(point), modes="r")


def test_an_inverse_has_a_second_derivative():
    check_twice(lambda a: np.linalg.inv(a), _GENERAL[:2, :2])


def test_singular_values_have_none():
    first = vy.grad(lambda a: np.linalg.svdvals(a)[0])
    with pytest.raises(
        vy.CompileError, match=r"singular values has no derivative(.|\n)*custom_vjp"
    ):
        vy.grad(lambda a: first(a)[0, 1])(_DIAGONAL)


def test_a_squared_magnitude_has_its_curvature_at_zero():
    check_twice(lambda z: abs(z) ** 2, np.array([0j, 1 - 2j]))


def test_a_quantile_has_a_slope_by_its_share_at_an_element():
    slope = Staged(lambda x, q: vy.grad(lambda q: np.quantile(x, q).sum())(q), interpret)
    assert slope(np.array([4.0, 0.0, 1.0]), np.array([0.0, 0.5, 1.0])).tolist() == [2, 6, 6]
