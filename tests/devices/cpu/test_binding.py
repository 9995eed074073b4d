import ctypes

from llvmlite.binding import ffi

from vyre.devices.cpu import binding


def test_each_signature_is_the_one_that_llvmlite_declares():
    declared = {name: getattr(ffi.lib, f"LLVMPY_{name}") for name in binding._SIGNATURES}
    checked = {name: each for name, each in declared.items() if each.argtypes}
    assert len(checked) > 25
    for name, theirs in checked.items():
        ours = binding._function(name)
        sizes = [list(map(ctypes.sizeof, each.argtypes)) for each in (ours, theirs)]
        assert sizes[0] == sizes[1], name
