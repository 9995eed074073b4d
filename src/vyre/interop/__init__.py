"""Programs as differentiable operators of PyTorch and JAX, which are imported only on use."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from vyre.api.program import program
from vyre.errors import Code, UnsupportedError


class _NotInstalled(UnsupportedError, ImportError):
    """An optional package is missing."""


def _need(package: str) -> None:
    if find_spec(package) is None:
        message = f"vy.to_{package} needs the package {package}, which is not installed"
        fix = f"run pip install '.[{package}]' in vyre's folder."
        raise _NotInstalled(Code.UNSUPPORTED, message, fix)


def to_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    """A custom operator of PyTorch, which takes part in autograd and in `torch.compile`.

    `function` is a program or a plain NumPy function. It must not change its arguments.
    """
    _need("torch")
    from vyre.interop.torch_operator import layer

    return layer(program(function))


def to_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of JAX's arrays, which works under `jax.jit`, `jax.grad` and `jax.vmap`.

    `function` is a program or a plain NumPy function. It must not change its arguments.
    """
    _need("jax")
    from vyre.interop.jax_function import wrapped

    return wrapped(program(function))
