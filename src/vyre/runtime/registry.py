"""Find devices by name, and decide which one a launch uses.

A built-in device is a folder of vyre.devices whose `backend` module defines `BACKEND`. Another
package names its Backend class in the entry-point group "vyre.devices".
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from vyre.errors import Code, DeviceError, brief, nearest
from vyre.float_mode import in_default_mode
from vyre.guards import Guard, Lookup
from vyre.runtime.backend import Backend, Capabilities
from vyre.runtime.device import Device, entered
from vyre.runtime.executable import Executable
from vyre.runtime.headroom import need_room_to_compile
from vyre.runtime.support import check_support
from vyre.runtime.variant import Variant

ENTRY_POINTS = "vyre.devices"
_DEFAULT = "cpu"

_opened: dict[str, Device] = {}


@cache
def _built_in() -> list[str]:
    return sorted(
        path.parent.name for path in Path(__file__).parents[1].glob("devices/*/backend.py")
    )


@lru_cache(maxsize=1)
def _plug_ins_on(path: tuple[str, ...]) -> dict[str, Any]:
    from importlib.metadata import distributions  # Slow, and a built-in device does not need it.

    found: dict[str, Any] = {}
    for package in distributions(path=list(path)):
        with suppress(OSError, TypeError, ValueError):  # One package's metadata may be damaged.
            for point in package.entry_points.select(group=ENTRY_POINTS):
                found.setdefault(point.name, point)
    return found


def _plug_ins() -> dict[str, Any]:
    return _plug_ins_on(tuple(sys.path))


def _kinds() -> list[str]:
    return list(dict.fromkeys([*_built_in(), *sorted(_plug_ins())]))


@contextmanager
def _opening(kind: str) -> Iterator[None]:
    """However a device fails to open, it is only unavailable, and the others go on working."""
    try:
        yield
    except DeviceError:
        raise
    except (Exception, SystemExit) as error:
        origin = "vyre" if kind in _built_in() else _plug_ins()[kind].value
        message = f"cannot open the device {kind} from {origin}: {type(error).__name__}: {error}"
        fix = "reinstall its package, or use another device."
        raise DeviceError(Code.NO_DEVICE, message, fix) from error


def backend_class(kind: str) -> type[Backend]:
    if kind not in _built_in() and kind not in _plug_ins():
        fix = f"use one of {', '.join(_kinds())}."
        if kind != "gpu":  # Which is spelled like "cpu", and means the opposite.
            fix = nearest(kind.lower(), _kinds(), fix)
        raise DeviceError(Code.NO_DEVICE, f"there is no device {brief(kind)}", fix)
    with _opening(kind):
        found: type[Backend] = (
            import_module(f"vyre.devices.{kind}.backend").BACKEND
            if kind in _built_in()
            else _plug_ins()[kind].load()
        )
        if not (isinstance(found, type) and issubclass(found, Backend)):
            raise TypeError("it is not a subclass of vyre.backend.Backend")
        if not isinstance(found.precedence, int):
            raise TypeError("its precedence is not an integer")
    return found


@in_default_mode
def count_of(kind: str) -> int:
    backend = backend_class(kind)
    with _opening(kind):
        if count := len(range(backend.count())):
            return count
    raise DeviceError(Code.NO_DEVICE, f"no {kind} device was found", "use another device.")


@in_default_mode
def _open(kind: str, index: int) -> Backend:
    with _opening(kind):
        backend = backend_class(kind)(index)
        if not isinstance(backend.capabilities, Capabilities):
            raise TypeError("its capabilities are not a vyre.backend.Capabilities")
    return backend


def _best() -> Device:
    for found in devices():
        if not found.capabilities.is_emulated:
            return found
    fix = 'run `vyre devices` to see why, or name one, as in vy.device("reference").'
    raise DeviceError(Code.NO_DEVICE, "only emulated devices are usable", fix)


def device(name: str | Device | None = None) -> Device:
    """The device called `name`, such as "cpu" or "cuda:1", or the best one that is not emulated.

        with vy.device("cuda"):  # Calls on NumPy arrays run there.
            ...
        x = vy.device().array(host)  # Calls on this array run where it is.

    A device that is missing is a DeviceError. `vy.devices()` lists the usable ones.
    """
    if name is None:
        return _best()
    if isinstance(name, Device):
        return name
    if isinstance(name, str) and (known := _opened.get(name)) and not known.backend.lost:
        return known
    parts = re.fullmatch(r"([^:]*)(?::([0-9]{1,6}))?", name) if isinstance(name, str) else None
    if parts is None:
        fix = 'write a name such as "cpu", "cuda" or "cuda:1".'
        raise DeviceError(Code.NO_DEVICE, f"there is no device {brief(name)}", fix)
    kind, index = parts[1], int(parts[2] or 0)
    name = f"{kind}:{index}" if index else kind
    known = _opened.get(name)
    if known is None or known.backend.lost:
        if index >= (count := count_of(kind)):
            message = f"there is no device {name}; {kind} has {count}"
            raise DeviceError(Code.NO_DEVICE, message, f"use an index below {count}.")
        opened = Device(name, _open(kind, index))
        if _opened.setdefault(name, opened) is known:  # Unless another thread has replaced it.
            _opened[name] = opened
    return _opened[name]


class Finding(NamedTuple):
    name: str
    found: Device | DeviceError


def _survey_kind(kind: str) -> Iterator[Finding]:
    try:
        count = count_of(kind)
    except DeviceError as error:
        yield Finding(kind, error)
        return
    for name in (f"{kind}:{index}" if index else kind for index in range(count)):
        try:
            yield Finding(name, device(name))
        except DeviceError as error:
            yield Finding(name, error)


def survey() -> list[Finding]:
    """Every known device: the usable ones, best first, then why each of the others is not."""

    def rank(finding: Finding) -> tuple[int, int]:
        if isinstance(finding.found, DeviceError):
            return 2, 0
        return finding.found.capabilities.is_emulated, -finding.found.backend.precedence

    return sorted((finding for kind in _kinds() for finding in _survey_kind(kind)), key=rank)


def devices() -> list[Device]:
    """The usable devices, best first."""
    return [found for _, found in survey() if isinstance(found, Device)]


def with_dlpack_type(type: int) -> Iterator[Device]:
    """The devices of this kind of memory. After the last, raises why any other is unusable."""
    opened = list(_opened.values())
    known = [d for d in opened if d.backend.dlpack_type == type and not d.backend.lost]
    yield from known
    failures = []
    for kind in _kinds():
        try:
            if backend_class(kind).dlpack_type != type:
                continue
        except DeviceError:
            continue
        for _, found in _survey_kind(kind):
            if isinstance(found, DeviceError):
                failures.append(found)
            elif found not in known:
                yield found
    if failures:
        raise failures[0]


def compile_all(target: Device, variants: Sequence[Variant]) -> list[Executable]:
    """Compile them, or say which devices could."""
    for variant in variants:
        check_support(
            variant,
            target.name,
            target.capabilities,
            lambda: [(other.name, other.capabilities) for other in devices()],
        )
    need_room_to_compile()
    return target.backend._compile_all(variants)


def setting_guard(name: str) -> Guard:
    """A guard on an environment variable. It reads the dict behind os.environ, which is quick."""
    return Guard.take(Lookup.ITEM, os.environ._data, os.environ.encodekey(name))  # type: ignore[attr-defined]


_DEVICE_SETTING = setting_guard("VYRE_DEVICE")


def default_name() -> str:
    return os.environ.get("VYRE_DEVICE", "").strip() or _DEFAULT


def current_device() -> Device:
    """The device for a launch on host arrays."""
    if stack := entered.get(()):
        return stack[-1]
    name = _DEVICE_SETTING.holder.get(_DEVICE_SETTING.key)
    known = _opened.get(name.decode(errors="replace") if name else _DEFAULT)
    return known if known and not known.backend.lost else current()[0]


def current() -> tuple[Device, list[Guard]]:
    """The device for a launch on host arrays, and what that choice depends on."""
    guards = [Guard.take(Lookup.CONTEXT, entered), setting_guard("VYRE_DEVICE")]
    if stack := entered.get(()):
        return stack[-1], guards
    try:
        named = device(default_name())
    except DeviceError as error:
        error.notes.append("The name comes from VYRE_DEVICE")
        raise
    if named.capabilities.is_gpu:
        guards.append(Guard.take(Lookup.ATTRIBUTE, named.backend, "lost"))
    return named, guards
