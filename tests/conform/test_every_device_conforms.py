import pytest
from conforming import assert_conforms

import vyre as vy


@pytest.mark.parametrize("device", ["cpu", "cuda", "webgpu"], indirect=True)
def test_faults_grids_and_arguments(device):
    assert_conforms(device, "launches")


@pytest.mark.parametrize("section", ["operations", "collectives", "math", "library"])
def test_the_cpu(section):
    assert_conforms(vy.device("cpu"), section)


@pytest.mark.parametrize("section", ["operations", "collectives"])
def test_webgpu(webgpu, section):
    assert_conforms(webgpu, section)
