"""Let "webgpu" be SwiftShader in a test run that has no GPU. `make test` fetches it."""

import ctypes
import os
import sys
from pathlib import Path

FOLDER = Path(sys.prefix) / "swiftshader"
_MANIFEST = FOLDER / "vk_swiftshader_icd.json"
_LOADER = "libvulkan.so.1"


def _append(patch, name, path):
    patch.setenv(name, os.pathsep.join(filter(None, [os.environ.get(name), str(path)])))


def install(patch):
    """Add it to the machine's own drivers, here and in child processes."""
    if not _MANIFEST.exists():
        return
    _append(patch, "VK_ADD_DRIVER_FILES", _MANIFEST)
    try:
        ctypes.CDLL(_LOADER)
    except OSError:
        ctypes.CDLL(str(FOLDER / _LOADER))
        _append(patch, "LD_LIBRARY_PATH", FOLDER)
