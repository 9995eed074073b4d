import pytest
from conforming import assert_conforms

import vyre as vy

LARGE = 2**16 + 2**12 + 13


@pytest.mark.parametrize("device", ["cpu", "cuda", "webgpu"], indirect=True)
def test_faults_grids_and_arguments(device):
    assert_conforms(device, "launches")


@pytest.mark.parametrize("section", ["operations", "collectives", "math", "library"])
def test_the_cpu(section):
    assert_conforms(vy.device("cpu"), section)


@pytest.mark.parametrize("section", ["operations", "collectives"])
def test_webgpu(webgpu, section):
    assert_conforms(webgpu, section)


# These few compile quickly. `vyre conform` runs them all, at full size.
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize(
    "match",
    [
        *("element-wise", "strides of u8", "condition", "rows of", "quiet", "a fault"),
        *("scans of f32", "reductions of f32", "5 literals"),
        *("products under fast_math", "the gradient of a dense layer"),
    ],
)
def test_large_inputs(device, match):
    assert_conforms(device, "large", match=match, size=LARGE)


@pytest.mark.parametrize("match", ["with long paths", "sorts of i32"])
def test_large_inputs_on_the_cpu(match):
    assert_conforms(vy.device("cpu"), "large", match=match, size=LARGE)
