"""The stand-in catches the mistakes that the other tests count on it to catch."""

import ctypes

import pytest
from devices.cuda import stand_in
from devices.cuda.samples import Library, numbers, scale
from devices.cuda.stand_in import isolated

import vyre as vy
from vyre.devices.cuda import binary, loops
from vyre.devices.cuda.driver import call
from vyre.devices.cuda.graphs import Graph
from vyre.runtime.copying import copy_variant


def refused(status):
    return pytest.raises(vy.DeviceError, match=f"CUDA_ERROR_{status}")


@isolated
def test_it_defers_work_and_checks_contexts_and_pointers():
    library, other = Library(0), Library(1)
    address, host = library.filled(4, 7), library.call("cuMemHostAlloc", 16, 0)
    library.call("cuMemcpyDtoHAsync", host, address, 16, library.stream)
    assert ctypes.string_at(host, 2) != b"\7\7"
    library.call("cuStreamSynchronize", library.stream)
    assert ctypes.string_at(host, 2) == b"\7\7"
    with refused("INVALID_CONTEXT"):
        call("cuMemAlloc", 16)
    with refused("INVALID_HANDLE"):
        other.call("cuMemsetD8Async", address, 0, 16, library.stream)
    with refused("INVALID_VALUE"):
        library.call("cuMemsetD8Async", address + 1, 0, 16, library.stream)
    with refused("NOT_SUPPORTED"):
        other.call("cuMemFreeAsync", address, other.stream)
    library.call("cuMemsetD8Async", address, 0, 16, library.stream)
    library.call("cuMemFree", address)
    with refused("ILLEGAL_ADDRESS"):
        library.call("cuStreamSynchronize", library.stream)


@isolated
def test_it_checks_launches_against_the_cubin():
    library, variant = Library(0), copy_variant(vy.ir.I32, 1)
    executable = vy.device("cuda").backend.compile(variant)
    for grid, block in (((1, 65_536, 1), 32), ((0, 1, 1), 32), ((1, 1, 1), 512)):
        with refused("INVALID_VALUE"):
            rest = 0, library.stream, executable.parameters.pointers, 0
            library.call("cuLaunchKernel", executable.function, *grid, block, 1, 1, *rest)
    with refused("NO_BINARY_FOR_GPU"):
        Library(1).call("cuModuleLoadData", binary.compile_variant(variant, "sm_90").cubin)


@isolated
def test_a_kernel_on_freed_memory_loses_the_device():
    a = vy.device("cuda").array(numbers(4))
    a.numpy()
    scale[4](a, 1, 0)
    Library().call("cuMemFree", a._borrow()[1].buffer)
    with refused("ILLEGAL_ADDRESS"):
        a.device.synchronize()
    assert stand_in.count("kernels run") == 0


@isolated
@pytest.mark.parametrize("mistake", ["unset", "destroyed", "foreign"])
def test_it_checks_conditions_and_their_graphs(mistake):
    device = vy.device("cuda")
    flag, queue = device.zeros(1, vy.i32), device.backend._queue
    with queue.context.current():
        control, graph = loops.Control(queue.context, queue._record.address), Graph(queue.context)
        with refused("INVALID_VALUE"), graph.building() as chain:
            chain.new_condition()  # It has no node.
        with graph.building() as chain:
            condition = chain.new_condition()
            handle = int(condition) + (mistake == "foreign")
            test = control.call(handle, flag._borrow()[1], 1, 0, 0, is_entering=True)
            if mistake != "unset":
                chain.add_kernel(test)
            inner = chain.add_while(condition).add_kernel(test)
            with refused("INVALID_VALUE"):
                chain.add_while(condition)
        with refused("INVALID_VALUE"):
            graph.update(inner, test)
        with refused("INVALID_VALUE"):
            call("cuGraphInstantiate", graph._graph, 0)
        graph.launch()
        if mistake == "destroyed":
            graph.destroy()
    with refused("ILLEGAL_ADDRESS" if mistake == "foreign" else "LAUNCH_FAILED"):
        device.synchronize()


@isolated
@pytest.mark.parametrize(("workgroup", "fewest", "most"), [(32, 100, 255), (1024, 1, 64)])
def test_a_kernel_that_wants_many_registers_gets_what_its_block_allows(workgroup, fewest, most):
    names = [f"v{k}" for k in range(100)]
    lines = [
        *(f"{name} = a[0] + {k}" for k, name in enumerate(names)),
        "for _ in range(a[0]):",
        *(f"    {name} = {name} * {names[k - 1]} + 1" for k, name in enumerate(names)),
        f"a[1 + vy.local_id()] = ({' + '.join(names[:50])}) + ({' + '.join(names[50:])})",
    ]
    header = f"@vy.kernel(workgroup={workgroup})\ndef crowded(a: InOut[i32]):"
    a = vy.device("cuda").zeros(1 + workgroup, vy.i32)
    vy.from_source("\n    ".join([header, *lines]))[workgroup](a)
    assert a.numpy().tolist() == [0, *[sum(range(100))] * workgroup]
    assert fewest <= stand_in.count("registers") <= most
