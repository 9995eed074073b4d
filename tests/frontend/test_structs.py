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
