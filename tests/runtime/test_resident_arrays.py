import copy
import pickle

import numpy as np
import pytest
from conforming import assert_conforms
from runtime.samples import assert_same, counting, double, floats, increment, refused, work

import vyre as vy


def test_the_contract_holds(device):
    assert_conforms(device, "arrays")


def test_an_array_describes_itself(device):
    array = device.empty((2, 3), "i2")
    assert (array.device, array.dtype, array.shape) == (device, np.int16, (2, 3))
    assert (array.ndim, array.size, array.nbytes) == (2, 6, 12)


def numbered(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def test_types_are_named_as_in_kernels_or_numpy(device):
    named = {vy.u16: "u2", vy.f64: "f8", int: "i8", float: "f8", bool: "?", "int8": "i1"}
    assert {given: device.empty(2, given).dtype for given in named} == named
    assert device.empty(2).dtype == np.float32


def test_any_host_array_can_be_the_source(device):
    grid = numbered(4, 6)
    for host in (grid.T, grid[::-1, ::2], np.broadcast_to(grid[0], (3, 6))):
        assert_same(device.array(host), host)
    assert_same(device.array(b"abc"), np.frombuffer(b"abc", np.uint8))
    assert device.array([[1, 2], [3, 4]]).numpy().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("shape", [-1, (2, -1), 1.5, "3", None, (1,) * 33])
def test_a_bad_shape_is_refused(tiny, shape):
    with refused("VY0302", "is not a shape"):
        tiny.empty(shape)


@pytest.mark.parametrize("dtype", [">i4", object, "U3", "nonsense"])
def test_a_type_that_vyre_lacks_is_refused(tiny, dtype):
    with refused("VY0302", "cannot hold"):
        tiny.empty(1, dtype)


def test_too_many_elements_are_refused_before_allocating(device):
    with counting(device) as changes, refused("VY0501", kind=vy.LimitError):
        device.empty((1 << 16, 1 << 15), np.uint8)
    assert changes == {}


@pytest.mark.parametrize(("key", "moved"), [(np.s_[10:20], 10), (np.s_[900:0:-100], 9), (5, 1)])
def test_reading_a_view_moves_only_its_elements(device, key, moved):
    array = device.array(floats(1000))
    with counting(device) as changes:
        assert_same(array[key], floats(1000)[key])
    assert (changes["downloads"], changes["downloaded_bytes"]) == (1, 4 * moved)


def test_making_a_view_does_no_work(device):
    array = device.empty((8, 8))
    with counting(device) as changes:
        array[1:, ::-2][3]
    assert changes == {}


@pytest.mark.parametrize("key", [4, -5, (0, 3), (0, 0, 0), (..., ...), 10**30])
def test_an_index_out_of_range_is_an_index_error(tiny, key):
    with refused("VY0309", kind=IndexError):
        tiny.empty((4, 3))[key]


@pytest.mark.parametrize("key", [[0, 1], np.array([0, 1]), True, 1.0, "a", np.s_[::0], np.s_[:1.5]])
def test_an_index_that_gives_no_view_is_refused(tiny, key):
    with refused("VY0309", "cannot index"):
        tiny.empty(4)[key]


def test_a_copy_on_the_device_does_not_visit_the_host(device):
    array = device.array(floats(6))
    with counting(device) as changes:
        other = device.array(array[::-1])
    assert work(changes) == {"launches": 1}
    increment[6](array)
    assert_same(other, floats(6)[::-1])


@pytest.mark.parametrize("source", [floats(3), np.zeros(4), np.zeros((4, 1), "f4"), 1.0, "abcd"])
def test_a_copy_neither_converts_nor_broadcasts(tiny, source):
    array = tiny.array(floats(4))
    with refused("VY0302"):
        array.copy_from(source)
    assert_same(array, floats(4))


def test_an_element_converts_to_a_python_number(device):
    array = device.array(np.array([0, 7], np.int32))
    assert (bool(array[0]), int(array[1]), float(array[1])) == (False, 7, 7.0)
    assert [int(element) for element in array] == np.asarray(array).tolist() == [0, 7]
    with refused("VY0302", "compared"):
        _ = array[0] == 0
    with pytest.raises(TypeError):
        list(array[0])


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_an_array_cannot_get_a_second_owner(tiny, duplicate):
    with refused("VY0302", "cannot be pickled"):
        duplicate(tiny.empty(1))


@pytest.mark.parametrize("freed", ["array", "view"])
def test_every_use_after_free_is_refused(device, freed):
    whole, other = device.zeros(8), device.zeros(4)
    view = whole[::2]
    (whole if freed == "array" else view).free()
    view.free()
    for array in (whole, view):
        assert "freed" in repr(array)
        for use in (
            vy.Array.numpy,
            np.asarray,
            device.array,
            other.copy_from,
            increment[4],
            lambda a: a[1:],
            lambda a: a.copy_from(floats(len(a))),
            lambda a: a.__dlpack__(),
        ):
            with refused("VY0307"):
                use(array)


def test_an_array_of_another_device_is_refused(device):
    here, there = device.zeros(4), vy.device("tiny:1").zeros(4)
    for use in (
        lambda: double[4](here, there),
        lambda: here.copy_from(there),
        lambda: device.array(there),
        lambda: device.run(read=[there]),
        lambda: device.run([(increment, 4, (there,))]),
    ):
        with refused("VY0308", "is on tiny:1"):
            use()
