"""Random kernels through the whole device: staging, the packed parameter and the fault record."""

from conforming import assert_conforms


def test_cuda_gives_the_bits_of_the_reference(cuda):
    assert_conforms(cuda, "kernels", range(100, 106))
    assert_conforms(cuda, "short", range(10))
