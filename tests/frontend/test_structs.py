from typing import NamedTuple

import numpy as np
import pytest
from kernel_text import kernel, refusal

import vyre as vy
from vyre import In, InOut, Out, f32, f64, i32, u8


class Charge(NamedTuple):
    amount: f64
    sign: vy.i8

    def __neg__(self):
        return Charge(self.amount, -self.sign)


class Particle(NamedTuple):
    position: vy.vec3
    mass: f32
    hits: i32
    charge: Charge
    alive: bool

    @property
    def moment(self):
        return self.position * self.mass


class Field(NamedTuple):
    strengths: In[f32]
    direction: vy.vec3
    repeats: vy.Const[int]
    scale: float = 0.5

    def at(self, k):
        return self.direction * (self.strengths[k] * self.scale) * self.repeats


class World(NamedTuple):
    field: Field
    moments: Out[vy.vec3]
    counts: np.ndarray


# In another order than the class has, and with no alignment.
CHARGE = [("sign", "i1"), ("amount", f64)]
DTYPE = [("alive", bool), ("mass", f32), ("position", f32, 3), ("charge", CHARGE), ("hits", i32)]


@vy.kernel
def step(particles: InOut[Particle], copies: Out[Particle], world: World):
    i = vy.global_id()
    world.moments[i] = particles[i].position * particles[(i + 1) % len(particles)].mass
    particles[i].position += world.field.at(i)
    particles[i].charge = -particles[i].charge
    particles[i].alive = i % 2 == 0
    world.counts[i % 2] += particles.hits[i]
    p = particles[i]
    p.position.z = p.moment.x
    for _ in range(i % 3):
        p.hits += 1
    copies[i] = p._replace(mass=2)


def made(count):
    particles = np.zeros(count, DTYPE)
    particles["position"] = np.arange(count * 3).reshape(count, 3)
    particles["mass"], particles["hits"] = np.arange(count) + 0.5, np.arange(count)
    particles["charge"] = [(k - 3, k / 3) for k in range(count)]
    field = Field(np.arange(count, dtype=f32), vy.vec3(1, 0, -1), 4)
    return (
        particles,
        np.zeros(count, DTYPE),
        World(field, np.zeros((count, 3), f32), np.zeros(2, i32)),
    )


def expected(count):
    particles = made(count)[0]
    every = np.arange(count)
    moments = particles["position"] * np.roll(particles["mass"], -1)[:, None]
    particles["position"] += np.outer(every, [2, 0, -2])
    particles["charge"]["sign"] *= -1
    particles["alive"] = every % 2 == 0
    copies = particles.copy()
    copies["position"][:, 2] = copies["position"][:, 0] * copies["mass"]
    copies["hits"] += every % 3
    copies["mass"] = 2
    return (
        particles.tobytes(),
        copies.tobytes(),
        moments.tolist(),
        [sum(every[::2]), sum(every[1::2])],
    )


def found(particles, copies, world):
    return particles.tobytes(), copies.tobytes(), world.moments.tolist(), world.counts.tolist()


def columns(array):
    charge = Charge(array["charge"]["amount"], array["charge"]["sign"])
    return Particle(array["position"], array["mass"], array["hits"], charge, array["alive"])


def test_structs_are_parameters_and_elements(device):
    step[11](*(arguments := made(11)))
    assert found(*arguments) == expected(11)


@pytest.mark.parametrize("form", [columns, lambda array: array])
def test_a_kernel_of_structs_is_a_step_of_a_program(form):
    @vy.program
    def once(particles, copies, world):
        step[len(world.moments)](particles, copies, world)

    for count in 5, 7:
        particles, copies, world = made(count)
        with vy.device("reference"):
            once(form(particles), form(copies), world)
        assert found(particles, copies, world) == expected(count)


class Pair(NamedTuple):
    low: u8
    high: float

    def __add__(self, other):
        return Pair(self.low + other.low, self.high + other.high)


@vy.kernel
def reverse(pairs: InOut[Pair], extra: Pair):
    i, stack = vy.global_id(), vy.local(Pair, 2)
    stack[1] = extra
    stack[1].high *= 2
    pairs[i] += stack[0] + stack[1]


def test_an_operator_updates_an_element_that_is_the_invocations_own(host_device):
    pairs = np.array([(250, 1), (3, 2)], [("low", u8), ("high", f64)])
    reverse[2](pairs, pairs[0].copy())
    assert pairs.tolist() == [(244, 3), (253, 4)]


ABOVE = """
from typing import NamedTuple
class P(NamedTuple):
    a: f32
    b: i32
    def __add__(self, other):
        return P(self.a + other.a, self.b)
    def clear(self):
        self.a = 0
class Q(NamedTuple):
    a: f32
    b: i32
class Holder(NamedTuple):
    data: In[f32]
    n: int
"""


@pytest.mark.parametrize(
    ("body", "part"),
    [
        ("s[0] = Q(1, 2)", "cannot store a Q in an array of P"),
        ("s[0] = 1", "make one with P(...)"),
        ("s[0].b = x[0]", "without losing information"),
        ("s[0].c", "a P has no attribute c"),
        ("s[0].clear()", "a field of self, which is a parameter"),
        ("s[n] += P(1, 2)", "no atomic can make it"),
        ("vy.atomic_add(s, 0, P(1, 2))", "update one of its parts"),
        ("P(1, 2)._replace(c=1)", "a P has no field c"),
        ("h = Holder(x, 1)\nh.n = 2", "which holds arrays"),
        ("vy.local(Holder, 2)", "an array cannot hold Holder"),
    ],
)
def test_a_misused_struct_is_refused(body, part):
    assert part in str(refusal(f"s = vy.shared(P, 4)\n{body}", ABOVE, "workgroup=64"))


@pytest.mark.parametrize(
    ("argument", "part"),
    [
        (np.zeros(2, [("a", f64), ("b", i32)]), "s.a must hold f32, not f64"),
        (np.zeros(2, [("a", ">f4"), ("b", i32)]), "s.a must hold f32, not >f4"),
        (np.zeros(2, [("a", f32)]), "the dtype [('a', vy.f32), ('b', vy.i32)]"),
        (np.zeros(2, [("a", f32, 2), ("b", i32)]), "give each field the same shape"),
        (np.zeros(2, f32), "has no fields"),
    ],
)
def test_a_structured_array_of_another_dtype_is_refused(argument, part):
    with pytest.raises(vy.ArgumentError) as caught:
        kernel("s: In[P]", "pass", ABOVE)[1](argument)
    assert part in str(caught.value)


def test_a_wrong_field_is_named():
    particles, copies, world = made(2)
    with pytest.raises(vy.ArgumentError, match=r"world\.field\.strengths must hold f32"):
        step[2](particles, copies, world._replace(field=world.field._replace(strengths=np.ones(2))))
    with pytest.raises(vy.ArgumentError, match="world must be a World"):
        step[2](particles, copies, tuple(world))


class Loose(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    factor: object
    ends: tuple[f32, int]


@vy.kernel
def loosely(s: Loose, rows: In[vy.vec2], pairs: In[Pair], shift: vy.vec2 = (1, 2)):
    s.target[0] = (
        s.source[0] * s.factor + s.ends[0] + s.ends[1] + (rows[0] + shift).y + pairs[0].low
    )


def test_a_repeated_launch_does_what_a_first_one_does():
    def outcome(launch, source=(3,), factor=2, ends=(0.1, 1), rows=((1, 2),), low=(1,), *rest):
        target = np.zeros(1)
        arrays = (np.array(x) if type(x) is tuple else x for x in (source, rows))
        try:
            loose = Loose(next(arrays), target, factor, ends)
            launch[1](loose, next(arrays), Pair(u8(low), np.ones(1)), *rest)
        except vy.Error as error:
            return str(error)
        return target[0]

    changes = [
        {"source": np.broadcast_to(5, 1)},
        {"source": vy.f16([0.1])},
        {"factor": f32(0.1)},
        {"factor": None},
        {"ends": (1, 2, 3)},
        {"ends": (1, 0.5)},
        {"rows": ((1, 2, 3),)},
        {"rows": (1, 2)},
        {"rows": vy.f16([[1, 2]])},
        {"low": (1, 2)},
    ]
    with vy.device("reference"):
        for change in changes:
            assert outcome(loosely) == outcome(loosely) == f32(6) + f32(0.1) + 1 + 4 + 1
            assert outcome(loosely, **change) == outcome(vy.kernel(loosely.__wrapped__), **change)
        usual = (3,), 2, (0, 1), ((1, 2),), (1,)
        for shift, result in ([1, 5], 15), ([1, 0.5], 10.5), (f32([1, 6]), 16):
            assert outcome(loosely, *usual, shift) == outcome(loosely, *usual, shift) == result
        assert "must be a vec2" in outcome(loosely, *usual, f32([1, 2, 3]))


def test_a_program_assigns_to_a_whole_field_in_a_loop_and_a_branch():
    def count(pairs):
        for k in range(len(pairs)):
            pairs["low"] += 1
            if pairs["low"][k] > 2:
                pairs["high"] = k

    found, wanted = np.ones((2, 3), [("low", u8), ("high", f64)])
    with vy.device("reference"):
        vy.program(count)(found)
    count(wanted)
    assert found.tolist() == wanted.tolist() == [(4, 2.0)] * 3


def test_a_program_does_not_write_an_undeclared_array_that_its_kernel_only_reads():
    @vy.program
    def run(source, rows, pairs):
        pairs["low"][1:] += 1
        loosely[1](Loose(source, target := np.zeros(1), len(pairs), (0, 0)), rows, pairs[1:])
        return target

    source, pairs = np.full(1, 3.0), np.ones(2, [("low", u8), ("high", f64)])
    source.flags.writeable = False
    with vy.device("reference"):
        assert run(source, np.zeros((1, 2)), pairs) == 3 * 2 + 2 + 2
        assert pairs["low"].tolist() == [1, 2]
        for function in (lambda a: a[0], lambda a: a == a, lambda a: a.copy(), lambda a: not a):
            with pytest.raises(vy.CompileError, match="take a field first"):
                vy.program(function)(pairs)
