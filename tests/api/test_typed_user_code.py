"""A user's annotated kernels and programs run, and pass `mypy --strict`.

pyproject.toml has mypy check this file. An `ignore` that is not needed is an error there, so each
one below pins down a mistake that a type checker must find.
"""

import math
from typing import TYPE_CHECKING, NamedTuple, assert_type

import numpy as np
from numpy.typing import NDArray

import vyre as vy
from vyre import In, InOut, Out, f32, i32, u8

Floats = NDArray[np.float64]


class Field(NamedTuple):
    strengths: In[f32]
    direction: vy.vec3[f32]


def total_of(values: In, scale: f32 = 1.0) -> f32:
    total = 0.0
    for value in values:
        total += scale * value
    return total


def doubled_point(point: vy.vec3) -> vy.vec3:
    return 2 * point


@vy.func
def root(x: f32) -> f32:
    return math.sqrt(x)


@vy.kernel(workgroup=2)
def push(points: InOut[vy.vec3], field: Field, last: i32, n: vy.Const[int], out: Out[u8]) -> None:
    i = min(vy.global_id(), last)
    v: vy.vec3 = doubled_point(points[i]) + field.direction * root(total_of(field.strengths))
    v.y = -v.y
    points[i] = vy.mat3(np.eye(3)) @ v
    steps: u8 = 0
    for _ in range(n + points.ndim):
        steps += 1
    out[i] = steps


@vy.program
def energy(x: Floats, gain: float = 1.0) -> float:
    return float(gain * np.sum(x * x))


@vy.program(fast_math=True)
def doubled(x: In[f32]) -> In[f32]:
    return np.maximum((2 * x).copy(), x)


def test_a_typed_kernel_runs() -> None:
    points, out = np.ones((2, 3), f32), np.zeros(2, u8)
    push[2](points, Field(np.array([1, 3], f32), vy.vec3[f32](0, 1, 2)), 1, 4, out)
    assert points.tolist() == [[2, -4, 6]] * 2 and out.tolist() == [5, 5]


def test_a_typed_program_keeps_the_type_of_its_result() -> None:
    x: Floats = np.array([1.0, 2.0])
    assert assert_type(energy(x, gain=2.0), float) == 10
    assert vy.grad(energy)(x).tolist() == [2, 4]
    assert doubled(vy.device("cpu").array(x.astype(f32))).numpy().tolist() == [2, 4]


if TYPE_CHECKING:

    @vy.custom_vjp
    def halved(x: Floats) -> Floats:
        return x / 2

    def other_calls(x: Floats, resident: vy.Array) -> None:
        energy(resident).numpy()
        vy.compile(energy, x).save("energy.vyre")
        vy.to_torch(energy)
        vy.vjp(halved, x)[1](x)

    def mistakes(x: Floats, a: In[f32], n: vy.Const[int]) -> None:
        _ = a.shape + 1  # type: ignore[operator]
        len(n)  # type: ignore[arg-type]
        energy(x).append(1)  # type: ignore[attr-defined]
        push[2.5]  # type: ignore[index]
        vy.kernel(checks="none")  # type: ignore[call-overload]
        vy.grad(energy, argnums="x")  # type: ignore[arg-type]
