"""What the author of a library of kernels and programs needs. See docs/guides/library.md."""

from typing import TYPE_CHECKING

from vyre.lazy import exports

_HOMES = {
    "ir.limits": "MAX_ELEMENTS",
    "api.recorded_launch": "specialised",
    "library.annotations": "Int32 Static",
    "library.arguments": "as_array as_long_as as_numbers check_operator checked need size_of",
    "library.files": "write_file",
    "library.options": "flag",
    "library.place": "Place as_words on_host read_only view_of",
    "library.sealing": "sealed",
    "library.spans": "own_run runs",
    "library.steps": "branch fold gathered repeat",
    "library.storage": "cache container",
    "library.target": "for_gpu is_tracing may_wait",
    "runtime.container": "FilePath file_name",
    "runtime.device": "enters_devices",
    "runtime.registry": "current_device",
    "trace.current": "untraced",
    "trace.values": "Traced call",
}

if TYPE_CHECKING:
    from vyre.api.recorded_launch import specialised as specialised
    from vyre.ir.limits import MAX_ELEMENTS as MAX_ELEMENTS
    from vyre.library.annotations import Int32 as Int32
    from vyre.library.annotations import Static as Static
    from vyre.library.arguments import as_array as as_array
    from vyre.library.arguments import as_long_as as as_long_as
    from vyre.library.arguments import as_numbers as as_numbers
    from vyre.library.arguments import check_operator as check_operator
    from vyre.library.arguments import checked as checked
    from vyre.library.arguments import need as need
    from vyre.library.arguments import size_of as size_of
    from vyre.library.files import write_file as write_file
    from vyre.library.options import flag as flag
    from vyre.library.place import Place as Place
    from vyre.library.place import as_words as as_words
    from vyre.library.place import on_host as on_host
    from vyre.library.place import read_only as read_only
    from vyre.library.place import view_of as view_of
    from vyre.library.sealing import sealed as sealed
    from vyre.library.spans import own_run as own_run
    from vyre.library.spans import runs as runs
    from vyre.library.steps import branch as branch
    from vyre.library.steps import fold as fold
    from vyre.library.steps import gathered as gathered
    from vyre.library.steps import repeat as repeat
    from vyre.library.target import for_gpu as for_gpu
    from vyre.library.target import is_tracing as is_tracing
    from vyre.library.target import may_wait as may_wait
    from vyre.runtime import cache as cache
    from vyre.runtime import container as container
    from vyre.runtime.container import FilePath as FilePath
    from vyre.runtime.container import file_name as file_name
    from vyre.runtime.device import enters_devices as enters_devices
    from vyre.runtime.registry import current_device as current_device
    from vyre.trace.current import untraced as untraced
    from vyre.trace.values import Traced as Traced
    from vyre.trace.values import call as call
else:
    __all__, __getattr__ = exports(__name__, _HOMES)
    __dir__ = __all__.copy
