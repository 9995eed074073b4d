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

    Call the layer like the function, with tensors in place of arrays. Every array and number that
    it returns becomes a new tensor. Each way of calling it registers an operator in
    `torch.ops.vyre` for the life of the process: a new constant needs a new one, but a new size or
    number does not. Each pass reads all captured arrays to notice a change, so pass large ones as
    arguments.

    For `torch.library.opcheck(layer, args)`, give a tensor for each parameter without a default, or
    a number if the parameter is annotated as one.
    """
    _need("torch")
    from vyre.interop.torch_operator import layer

    return layer(program(function))


def to_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of JAX's arrays, which works under `jax.jit`, `jax.grad` and `jax.vmap`.

    `function` is a program or a plain NumPy function. It must not change its arguments.

    A result's shape must not depend on data. If it depends on a number, name that in
    `static_argnums`. Outside `jax.jit` every Python number is static, and XLA compiles for each
    value.
    """
    _need("jax")
    from vyre.interop.jax_function import wrapped

    return wrapped(program(function))
