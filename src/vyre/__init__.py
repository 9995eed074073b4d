"""Compile NumPy functions and typed kernels for every CPU core, CUDA or WebGPU.

    import numpy as np
    import vyre as vy

    @vy.program
    def distance(a, b):
        return np.sqrt(np.sum((a - b) ** 2))

`program` compiles a NumPy function, and `kernel` a function that runs for each point of a grid.
`grad` differentiates them, `device` chooses where they run, `compile` saves a program, and `serve`
runs many as jobs. The library is `ops`, `graph`, `Scanner`, `secrets` and `egraph`.
"""

from builtins import bool
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

import vyre.api.helper_calls as _helper_calls  # noqa: F401

# Python binds a subpackage's name when it first imports it, so that must come before the function
# `devices` takes the name.
import vyre.devices as _devices  # noqa: F401
from vyre import ir
from vyre.api.from_source import from_source
from vyre.api.kernel import kernel
from vyre.errors import (
    ArgumentError,
    ArtifactError,
    CompileError,
    DeviceError,
    Error,
    InputError,
    KernelFault,
    LimitError,
    UnsupportedError,
)
from vyre.frontend.intrinsics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    barrier,
    bitcast,
    clz,
    ctz,
    fma,
    global_id,
    group_id,
    local,
    local_id,
    mulhi,
    popcount,
    prefetch,
    random_f32,
    random_f64,
    random_normal,
    random_u32,
    rotl,
    rotr,
    shared,
    subgroup_ballot,
    subgroup_compress,
    subgroup_max,
    subgroup_min,
    subgroup_shuffle,
    subgroup_sum,
    table_shuffle,
    unpack,
)
from vyre.frontend.source import func
from vyre.runtime.device import Array
from vyre.runtime.profile import profile
from vyre.runtime.registry import device, devices
from vyre.runtime.timeouts import timeout

# Programs and the library load on first use, so that a plain kernel does not wait for them.
_LAZY = {
    "bf16": "vyre.frontend.bfloat",
    "cluster": "vyre.cluster",
    "egraph": "vyre.egraph",
    "graph": "vyre.graph",
    "ops": "vyre.ops",
    "secrets": "vyre.secrets",
    "toolkit": "vyre.toolkit",
    "program": "vyre.api.program",
    **dict.fromkeys(["custom_vjp", "grad", "jvp", "value_and_grad", "vjp"], "vyre.api.gradients"),
    "serve": "vyre.serving.server",
    "Budget": "vyre.lower.budget",
    "Scanner": "vyre.scanner.scanner",
    "compile": "vyre.artifact.compiling",
    "load": "vyre.artifact.loading",
    **dict.fromkeys(["to_jax", "to_torch"], "vyre.interop"),
    **dict.fromkeys(
        ["empty", "empty_like", "while_loop", "zeros", "zeros_like"], "vyre.api.temporaries"
    ),
}

if TYPE_CHECKING:
    from vyre import cluster as cluster
    from vyre import egraph, graph, ops, secrets, toolkit
    from vyre.api.gradients import custom_vjp, grad, jvp, value_and_grad, vjp
    from vyre.api.hints import (
        Const,
        In,
        InOut,
        Out,
        c64,
        c128,
        f16,
        f32,
        f64,
        i8,
        i16,
        i32,
        i64,
        mat2,
        mat3,
        mat4,
        u8,
        u16,
        u32,
        u64,
        vec2,
        vec3,
        vec4,
    )
    from vyre.api.program import program
    from vyre.api.temporaries import empty, empty_like, while_loop, zeros, zeros_like
    from vyre.artifact.compiling import compile
    from vyre.artifact.loading import load
    from vyre.frontend.bfloat import bf16
    from vyre.interop import to_jax, to_torch
    from vyre.lower.budget import Budget
    from vyre.scanner.scanner import Scanner
    from vyre.serving.server import serve
else:
    from vyre.frontend.annotations import (
        Const,
        In,
        InOut,
        Out,
        c64,
        c128,
        f16,
        f32,
        f64,
        i8,
        i16,
        i32,
        i64,
        u8,
        u16,
        u32,
        u64,
    )
    from vyre.frontend.small_arrays import mat2, mat3, mat4, vec2, vec3, vec4

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'vyre' has no attribute {name!r}")
        module = _import_module(_LAZY[name])
        globals()[name] = module if _LAZY[name] == f"vyre.{name}" else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})  # Not cluster, or help(vyre) would need Dask.


__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Array",
    "ArtifactError",
    "Budget",
    "CompileError",
    "Const",
    "DeviceError",
    "Error",
    "In",
    "InOut",
    "InputError",
    "KernelFault",
    "LimitError",
    "Out",
    "Scanner",
    "UnsupportedError",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "barrier",
    "bf16",
    "bitcast",
    "bool",
    "c64",
    "c128",
    "clz",
    "compile",
    "ctz",
    "custom_vjp",
    "device",
    "devices",
    "egraph",
    "empty",
    "empty_like",
    "f16",
    "f32",
    "f64",
    "fma",
    "from_source",
    "func",
    "global_id",
    "grad",
    "graph",
    "group_id",
    "i8",
    "i16",
    "i32",
    "i64",
    "ir",
    "jvp",
    "kernel",
    "load",
    "local",
    "local_id",
    "mat2",
    "mat3",
    "mat4",
    "mulhi",
    "ops",
    "popcount",
    "prefetch",
    "profile",
    "program",
    "random_f32",
    "random_f64",
    "random_normal",
    "random_u32",
    "rotl",
    "rotr",
    "secrets",
    "serve",
    "shared",
    "subgroup_ballot",
    "subgroup_compress",
    "subgroup_max",
    "subgroup_min",
    "subgroup_shuffle",
    "subgroup_sum",
    "table_shuffle",
    "timeout",
    "to_jax",
    "to_torch",
    "toolkit",
    "u8",
    "u16",
    "u32",
    "u64",
    "unpack",
    "value_and_grad",
    "vec2",
    "vec3",
    "vec4",
    "vjp",
    "while_loop",
    "zeros",
    "zeros_like",
]
