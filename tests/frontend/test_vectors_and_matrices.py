import pickle
from collections import Counter

import numpy as np
import pytest
from kernel_text import kernel, refusal

import vyre as vy
from vyre import In, InOut, Out, f32, f64, i32

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 37, 3)).astype(f32)
M = (RANDOM.normal(size=(37, 3, 3)) + 4 * np.eye(3)).astype(f32)
GRAVITY = vy.vec3(0, -9.8, 0)


def exact(a, b, m, k):
    """NumPy runs this text too, and gives the same bits."""
    c = np.cross(a, b) * 0.5 - np.abs(b) / (1 + a * a)
    for _ in range(k):
        c = c + m[k % 3] if c[k % 3] > 0 else -c
    x, y, z = np.minimum(c, b)
    c = c.copy()
    c[k % 3] = x * y - z
    c[-1] += m.T[0, k % 3]
    return np.where(a > b, np.sqrt(np.abs(c)), m[:, 1]) + np.outer(a, b)[2]


@vy.kernel
def mechanics(a: In[vy.vec3], b: In[vy.vec3], m: In[vy.mat3], out: Out[vy.vec3], w: Out[vy.mat3]):
    i = vy.global_id()
    out[i] = exact(a[i], b[i], m[i], i % 5)
    w[i] = np.linalg.inv(m[i]) @ m[i].T * np.dot(a[i], m[i] @ b[i]) / np.linalg.norm(a[i])


def test_vectors_give_what_numpy_gives_and_the_same_bits_everywhere(device):
    mechanics[len(A)](A, B, M, out := np.empty_like(A), w := np.empty_like(M))
    assert out.tolist() == [
        exact(*each, i % 5).tolist() for i, each in enumerate(zip(A, B, M, strict=True))
    ]
    scale = np.einsum("ni,nij,nj->n", A, M, B) / np.linalg.norm(A, axis=1)
    assert np.allclose(w, np.linalg.inv(M) @ M.mT * scale[:, None, None], atol=1e-4)
    with vy.device("reference"):
        mechanics[len(A)](A, B, M, out, expected := np.empty_like(M))
    assert w.tobytes() == expected.tobytes()


@vy.kernel(workgroup=32)
def scatter(p: In[vy.vec3], bins: InOut[vy.vec3], own: InOut[vy.vec3], shift: vy.vec3):
    i, tile = vy.global_id(), vy.shared(p.dtype, 2)
    own[i] += p[i] + shift
    own[i].y = 7
    own[i, 2] *= 2
    bins[i % 3] -= p[i]
    vy.atomic_add(bins, 3, p[i])
    tile[i % 2] += p[i]
    total = vy.subgroup_sum(p[i])
    vy.barrier()
    if i == 0:
        bins[4], bins[5] = tile[1], total


def test_updates_of_vectors_lose_nothing(device):
    p = np.arange(96, dtype=i32).reshape(32, 3)
    bins, own = np.zeros((6, 3), i32), np.ones((32, 3), i32)
    scatter[32](p, bins, own, (1, 2, 3))
    sums = [-p[k::3].sum(0) for k in range(3)] + [p.sum(0), p[1::2].sum(0), p.sum(0)]
    assert bins.tolist() == np.array(sums).tolist()
    assert own.tolist() == [[x + 2, 7, 2 * (z + 4)] for x, _, z in p]


@vy.kernel
def fall(x: InOut[vy.vec3], v: InOut[vy.vec3], wind: vy.vec3, dt: f32):
    i = vy.global_id()
    v[i] += (GRAVITY + wind) * dt
    x[i] += v[i] * dt


def test_a_vector_kernel_is_a_step_of_a_program(host_device):
    @vy.program
    def simulate(x, wind, steps):
        v = np.zeros_like(x)
        for k in range(steps):
            fall[len(x)](x, v, wind, 0.25)
            fall[len(x)](x, v, vy.vec3(0.0, k, 0.0), 0.25)

    for wind, steps in ((f32([1, 2, 3]), 3), (f32([0, 1, 0]), 2), (vy.vec3[f32](4, 5, 6), 2)):
        x, v, expected = A.copy(), np.zeros_like(A), A.copy()
        simulate(x, wind, steps)
        for push in (
            each for k in range(steps) for each in (np.add(GRAVITY, wind), (0, k - 9.8, 0))
        ):
            v += f32(push) * 0.25
            expected += v * 0.25
        assert np.allclose(x, expected, atol=1e-5)
    with pytest.raises(vy.ArgumentError, match=r"needs a shape like \(n, 3\)"):
        simulate(np.zeros((5, 4), f32), wind, 1)


def test_vectors_compile_to_what_scalars_do():
    header = "i = vy.global_id()\n"
    vectors = kernel(
        "a: In[vy.vec3], out: Out[vy.vec3]",
        header + "v = a[i]\nout[i] = v * np.dot(v, v)",
        "import numpy as np",
    )
    body = "x, y, z = a[i, 0], a[i, 1], a[i, 2]\ns = x * x + y * y + z * z\n"
    scalars = kernel(
        "a: In, out: Out", header + body + "out[i, 0], out[i, 1], out[i, 2] = x * s, y * s, z * s"
    )
    with vy.device("reference"):
        first, second = (vy.ir.parse(each.inspect(1, A, B).ir) for each in (vectors, scalars))
    assert Counter(op.code for op in first.body.ops) == Counter(op.code for op in second.body.ops)


EXPRESSIONS = """
    np.linalg.det(m)¶np.linalg.inv(m)¶m @ m.T¶v @ m¶m @ v¶m * v¶2 - m¶np.linalg.norm(m)¶np.trace(m)
    np.diag(v)¶np.diag(m)¶m.sum(axis=0)¶np.max(m, axis=-1)¶v.min()¶np.mean(m)¶np.prod(v)¶v[::-1]
    np.eye(len(v)) + m¶m[1:, :1]¶np.outer(v[:2], v)¶np.any(v > 5)¶np.all(m != 0, axis=0)¶v.dot(v)
    v ** 2 % 3¶np.clip(m, -1, v)¶np.exp(v / 9)¶v.astype(np.int8)¶divmod(v, 2)[0]¶sum(v)¶max(v)
    sum(row * row for row in m)¶m.shape[1] * v.size + m.ndim¶~(v > 5)
"""


@pytest.mark.parametrize(("size", "dtype"), [(2, f32), (3, i32), (4, f64)])
def test_each_function_is_numpys(size, dtype):
    texts = EXPRESSIONS.replace("\n    ", "¶").strip().strip("¶").split("¶")
    source = f"@vy.func\ndef each(v: vy.vec{size}, m: vy.mat{size}):\n    return {', '.join(texts)}"
    main = vy.from_source(f"import numpy as np\n{source}\n@vy.kernel\ndef main(): pass")
    m = (RANDOM.integers(-3, 4, (size, size)) + 9 * np.eye(size)).astype(dtype)
    v = m[0] + m[1]
    with vy.device("reference"):
        found = main.__wrapped__.__globals__["each"](v, m)
    for text, value in zip(texts, found, strict=True):
        expected = eval(text, {"np": np, "v": v, "m": m})
        assert np.shape(value) == np.shape(expected) and np.allclose(value, expected), text


@vy.func
def changed(k, x):
    v = vy.vec3()
    copy = v
    for j in range(k):
        v[j] = x + j
    m = vy.mat2(1, 2, 3, 4)
    m[k % 2] = 5, 6
    m[:, 0] *= 2
    m[1][1] = 2**40
    fixed: vy.vec2[f32] = 1, 0.1
    return v, copy, m, fixed, vy.vec4(*v, 1).w


def test_a_variable_holds_a_vector_by_value():
    with vy.device("reference"):
        v, copy, m, fixed, w = changed(2, f32(0.1))
        with pytest.raises(IndexError, match="a vector"):
            changed(4, f32(0.1))
    assert repr(v) == repr(vy.vec3(f32(0.1), f32(0.1) + 1, 0)) and copy == (0, 0, 0)
    assert (m, fixed, repr(w)) == (((10, 6), (6, 2**40)), (1, f32(0.1)), repr(f32(1)))


@vy.func
def read_in_the_next_turn(n):
    v, total = vy.vec2(), 0.0
    for k in range(n):
        if k == 2:
            v = vy.vec2(0, 1)
        total += v.x + v.y
        v.x += 10
    return total


def test_a_change_that_only_the_next_turn_of_a_loop_reads_is_kept():
    with vy.device("reference"):
        assert read_in_the_next_turn(4) == 0 + 10 + 1 + 11


def test_python_can_compute_with_them():
    m, v = vy.mat2(1, 2, 3, 4), vy.vec2(0.5, 2)
    for text in (
        "m @ v",
        "v @ m",
        "m @ m.T",
        "2 * v - (1, 2)",
        "m / v",
        "-v + np.ones(2)",
        "m[1, 0]",
    ):
        expected = eval(text, {"np": np, "m": np.array(m), "v": np.array(v)})
        assert np.array(eval(text)).tolist() == expected.tolist(), text
    assert (v.y, vy.vec3(2), vy.vec2[f32](0.1).x) == (2, (2, 2, 2), f32(0.1))
    assert repr(pickle.loads(pickle.dumps(m))) == "mat2(vec2(1, 2), vec2(3, 4))"
    with pytest.raises(vy.ArgumentError, match="3 numbers"):
        vy.vec3(1, 2)
    for text in "v < v", "(0, 3) >= v":
        with pytest.raises(vy.ArgumentError, match="has no order"):
            eval(text)


@pytest.mark.parametrize(
    ("body", "part"),
    [
        ("v + vy.vec2()", "the shapes of a vec3 and a vec2 do not match"),
        ("vy.mat2() @ v", "a column for each row"),
        ("np.cross(v, vy.vec4())", "two vec3"),
        ("np.linalg.det(v)", "expected a matrix, not a vec3"),
        ("vy.vec3(1, 2)", "give it 3 numbers"),
        ("vy.vec2(v)", "cannot make a vec2 of a vec3"),
        ("v.w", "a vec3 has no attribute w"),
        ("v[3]", "out of range for a vec3"),
        ("v[0, 0]", "too many indices"),
        ("v + x", "vy.vec3(row)"),
        ("if v == v: pass", "np.any or np.all"),
        ("out[i] = v", "expected a number, not a vec3"),
        ("v[0] = f64(1)", "without losing information"),
        ("v[:2] = v", "do not match"),
        ("halve(v)", "changes only its own copy of v"),
        ("v.y = 0", "copy of v, which nothing reads"),
        ("a = vy.local(vy.vec2[f32], 4)\nfor w in a:\n    w.x = w.y", "copy of w"),
        ("for k in range(n):\n    w = v\n    out[k] = w.x\n    w[0] += 1", "copy of w"),
        ("UP[0] = 1", "in no local variable"),
        ("w = v if n else vy.vec2()", "a vec3 on one path and a vec2 on another"),
        ("a = vy.local(vy.vec2[f32], 4)\na[0] = v", "needs a vec2, not a vec3"),
        ("a = vy.local(vy.vec2[f32], 4)\na[0] += v", "cannot update an element of vec2[f32]"),
        ("a = vy.local(vy.vec2[f32], 4)\na[0][2] = 1", "out of range for 2 components"),
    ],
)
def test_a_misused_vector_is_refused(body, part):
    above = "import numpy as np\nUP = vy.vec3(0, 1, 0)\ndef halve(v):\n    v /= 2"
    assert part in str(refusal(f"v = vy.vec3(x[0])\n{body}", above))


def test_an_argument_of_another_shape_is_refused_after_a_right_one():
    x = A.copy()
    fall[1](x, B.copy(), [0, 0, 1], 1)
    for wrong in np.zeros((4, 2), f32), np.zeros(3, f32):
        with pytest.raises(vy.ArgumentError, match=r"v holds vec3, so it needs a shape like"):
            fall[1](x, wrong, [0, 0, 1], 1)
    for wrong in (1, 2), 1.0, "abc", np.zeros((3, 1)), (1, 2, None):
        with pytest.raises(vy.ArgumentError, match="wind must be a vec3"):
            fall[1](x, B.copy(), wrong, 1)
    with pytest.raises(vy.ArgumentError, match="p must hold f32, not f64"):
        kernel("p: In[vy.vec3[f32]]", "pass")[1](np.zeros((1, 3)))


def test_a_product_of_bools_is_a_bool_as_in_numpy():
    @vy.kernel
    def meet(p: vy.In[vy.vec3], out: vy.Out[vy.i32]):
        i = vy.global_id()
        out[i] = np.dot(p[i] > 0, p[i] < 5)

    p, out = np.float32([[1, 2, 3], [0, 7, 0]]), np.empty(2, np.int32)
    meet[2](p, out)
    assert out.tolist() == [np.dot(row > 0, row < 5) for row in p] == [1, 0]
