// One of CUB's device-wide algorithms, which ALGORITHM names, on elements of type ELEMENT.
// As in CUB, a call without scratch memory only says how much it needs.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#define RUN_SUM cub::DeviceReduce::Sum(scratch, *size, in, (ELEMENT *)out, n)
#define RUN_CUMSUM cub::DeviceScan::InclusiveSum(scratch, *size, in, (ELEMENT *)out, n)
#define RUN_SORT cub::DeviceRadixSort::SortKeys(scratch, *size, in, (ELEMENT *)out, n)
#define RUN_ARGSORT \
  cub::DeviceRadixSort::SortPairs(scratch, *size, in, keys, indices, (int *)out, n)

extern "C" int run(void *scratch, size_t *size, int n, const ELEMENT *in, void *out, ELEMENT *keys,
                   const int *indices) {
  return ALGORITHM;
}
