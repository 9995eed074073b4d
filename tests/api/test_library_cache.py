import numpy as np
import pytest

import vyre as vy
from vyre import ir
from vyre.frontend import lower as front_end
from vyre.ops import scans
from vyre.runtime import variant


@pytest.fixture
def lowerings(tmp_path, monkeypatch):
    """The names of the kernels that go through the front end, with an empty cache."""
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    names, lower = [], front_end.lower_kernel

    def counted(unit, source, *rest):
        names.append(source.name)
        return lower(unit, source, *rest)

    monkeypatch.setattr(front_end, "lower_kernel", counted)
    return names


def first_total(a, op=scans.add):
    """With a new kernel object, as in a new process."""
    totals = np.zeros(1, a.dtype)
    fold = vy.kernel(scans._fold_runs.__wrapped__)
    fold[1](op, a, totals)
    return totals[0], ir.to_text(fold._definition.lower(1, [op, a, totals])[0])


def test_a_library_kernel_is_lowered_once_for_each_set_of_types(lowerings):
    a = np.ones(300, np.int32)
    assert first_total(a) == first_total(a)
    assert first_total(a)[0] == 256 and len(lowerings) == 1
    assert first_total(a.astype("f4") / 2)[0] == 128
    assert first_total(a, scans.either)[0] == 1 and len(lowerings) == 3


def test_a_stored_kernel_is_not_printed_again_to_find_its_code(lowerings, monkeypatch):
    assert first_total(np.ones(300, np.int32))[0] == 256
    monkeypatch.delattr(variant, "to_placed_text")
    assert first_total(np.ones(200, np.int32))[0] == 200


def test_a_changed_constant_is_seen(lowerings, monkeypatch):
    assert first_total(np.ones(300, np.int32))[0] == 256
    monkeypatch.setattr(scans, "RUN", 7)
    assert first_total(np.ones(300, np.int32))[0] == 7


def test_a_users_helper_is_never_taken_for_another(lowerings):
    for weight in (2, 3):

        @vy.func
        def weigh(a, b):
            return a + weight * b  # noqa: B023

        assert first_total(np.ones(2, np.int32), weigh)[0] == 1 + weight
