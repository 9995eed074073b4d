from conforming import assert_conforms


def test_random_kernels(webgpu):
    assert_conforms(webgpu, "kernels", range(20, 26))


def test_random_programs(webgpu):
    assert_conforms(webgpu, "programs", range(3))
